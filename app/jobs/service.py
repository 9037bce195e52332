"""Start, watch, cancel and retry jobs."""

import re
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.database import lock, now
from conceptloop.app.errors import Conflict
from conceptloop.app.jobs.records import Job, LogLine, State


def enqueue(db: Session, kind: str, project_id: int, *, quick: bool = False, **arguments: Any) -> Job:
    """Have a worker call `conceptloop.worker.jobs.<kind>.run(job, **arguments)` once `db` commits."""
    job = Job(project_id=project_id, kind=kind, quick=quick, arguments=arguments)
    db.add(job)
    db.flush()
    queue_attempt(db, job, "Queued")
    return job


def queue_attempt(db: Session, job: Job, why: str, *, delay: float = 0) -> None:
    """Queue a new attempt. From here on, no earlier one can write."""
    from conceptloop.app.jobs import queue  # here, since most commands can spare DBOS's half second

    job.attempt += 1
    job.state, job.worker_id, job.seconds_left, job.message = "queued", None, None, ""
    note(db, job, why)
    queue.send(db, job.id, job.attempt, quick=job.quick, delay=delay)


def note(db: Session, job: Job, text: str) -> None:
    db.add(LogLine(job_id=job.id, text=text))


def stage(message: str) -> str:
    """A progress message without its counts, to tell a new step from more of the same."""
    return re.sub(r"[\d,.]+", "", message)


def end(db: Session, job: Job, state: State, error: str | None = None) -> None:
    job.state, job.error, job.finished_at, job.seconds_left = state, error, now(), None
    note(db, job, f"Ended: {state}. {error or ''}".strip())


def cancel(db: Session, job: Job) -> None:
    """Nothing that the job writes counts from now on. Its worker stops it within a second."""
    lock(db, job)
    if job.active:
        end(db, job, "cancelled")


def retry(db: Session, job: Job) -> None:
    """Go on from the last checkpoint. A job that is already under way is left alone."""
    lock(db, job)
    if job.state == "done":
        raise Conflict("This job has finished, so there is nothing to retry.")
    if not job.active:
        job.error = job.detail = job.finished_at = None
        job.setbacks = 0
        queue_attempt(db, job, "Queued again by hand")


def place_in_queue(db: Session, job: Job) -> int | None:
    """1 for the job that is next."""
    if job.state != "queued":
        return None
    return db.scalar(
        select(func.count()).where(Job.state == "queued", Job.quick == job.quick, Job.id <= job.id)
    )


def log_of(db: Session, job: Job) -> list[LogLine]:
    return list(db.scalars(select(LogLine).where(LogLine.job_id == job.id).order_by(LogLine.id)))
