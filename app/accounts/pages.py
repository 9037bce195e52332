from fastapi import APIRouter

from app.accounts import entry_pages

router = APIRouter()
router.include_router(entry_pages.router)
