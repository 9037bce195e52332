"""Which workers are alive."""

from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.database import now
from conceptloop.app.jobs.records import Worker
from conceptloop.app.settings import settings


def database_time(db: Session) -> datetime:
    if db.get_bind().dialect.name == "sqlite":  # one host, so one clock
        return now()
    return db.execute(select(func.clock_timestamp())).scalar_one()


def living(db: Session) -> list[Worker]:
    recently = database_time(db) - timedelta(seconds=settings().takeover_seconds)
    return list(db.scalars(select(Worker).where(Worker.seen_at > recently).order_by(Worker.started_at)))
