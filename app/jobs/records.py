from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column

from conceptloop.app.database import Base, Json, now

State = Literal["queued", "running", "done", "failed", "cancelled"]


class Job(Base):
    """The truth about a job. The queue only carries a ticket for each attempt at it."""

    __tablename__ = "jobs"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]  # the name of a module in worker/jobs
    arguments: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    quick: Mapped[bool] = mapped_column(default=False)  # someone is waiting, so it has a queue of its own
    state: Mapped[State] = mapped_column(Text, default="queued", index=True)
    attempt: Mapped[int] = mapped_column(default=0)  # only the newest attempt may write
    setbacks: Mapped[int] = mapped_column(default=0)  # attempts lost since the last checkpoint
    worker_id: Mapped[str | None]
    checkpoint_key: Mapped[str | None]
    fraction: Mapped[float] = mapped_column(default=0.0)
    seconds_left: Mapped[float | None]
    message: Mapped[str] = mapped_column(default="")
    error: Mapped[str | None]  # in plain words
    detail: Mapped[str | None]  # the traceback, for engineers
    result: Mapped[dict[str, Any] | None] = mapped_column(Json(dict[str, Any]))
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


class LogLine(Base):
    __tablename__ = "job_log"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    text: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Worker(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)  # new at every start
    host: Mapped[str]
    pid: Mapped[int]
    device: Mapped[str]
    warning: Mapped[str | None]  # why a GPU that is there goes unused
    started_at: Mapped[datetime] = mapped_column(default=now)
    seen_at: Mapped[datetime]  # by the database's clock, since the hosts' clocks may differ
