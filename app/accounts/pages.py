from fastapi import APIRouter

from conceptloop.app.accounts import entry_pages, own_pages, people_pages

router = APIRouter()
for part in (entry_pages, own_pages, people_pages):
    router.include_router(part.router)
