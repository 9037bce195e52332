from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from conceptloop.app import storage
from conceptloop.app.jobs import workers
from conceptloop.app.web import Db

router = APIRouter(prefix="/health", tags=["Health"])


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class Ready(Alive):
    workers: int


@router.get("/live")
async def live() -> Alive:
    """The process answers. Needs no sign-in."""
    return Alive()


@router.get("/ready")
def ready(db: Db) -> Ready:
    """The database and the storage answer too, or the status is 503. Needs no sign-in."""
    storage.check()
    return Ready(workers=len(workers.living(db)))
