"""The life of one attempt at a job. Every change first checks that the attempt is still the newest."""

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from conceptloop.app.database import now, transaction
from conceptloop.app.jobs import service, workers
from conceptloop.app.jobs.records import Job
from conceptloop.app.settings import settings

MOST_SETBACKS = 10  # in a row, with no checkpoint between them
_LONGEST_PAUSE = 30  # seconds; with the above, a job sits out an outage of three minutes


def limit_idling(db: Session) -> None:
    """Have Postgres end this transaction if its process freezes, or its locks would stop a takeover."""
    if db.get_bind().dialect.name == "postgresql":
        milliseconds = str(int(settings().takeover_seconds * 1000))
        db.execute(select(func.set_config("idle_in_transaction_session_timeout", milliseconds, True)))


def hold(db: Session, job_id: int, attempt: int) -> Job | None:
    """Lock the job, unless it has ended or moved on to another attempt."""
    limit_idling(db)
    current = update(Job).where(
        Job.id == job_id, Job.attempt == attempt, Job.state.in_(["queued", "running"])
    )
    held = current.values(attempt=attempt).returning(Job)
    return db.scalar(held.execution_options(populate_existing=True))


def claim(job_id: int, attempt: int, worker_id: str, place: str) -> bool:
    with transaction() as db:
        job = hold(db, job_id, attempt)
        if job is None:
            return False
        if job.state == "queued":
            job.state, job.worker_id, job.started_at = "running", worker_id, job.started_at or now()
            job.message = ""
            service.note(db, job, f"Attempt {attempt} started on {place}")
        return job.worker_id == worker_id


def is_current(job_id: int, attempt: int) -> bool:
    with transaction() as db:
        return db.scalar(select(Job.id).filter_by(id=job_id, attempt=attempt, state="running")) is not None


def fail(job_id: int, attempt: int, error: str, detail: str | None) -> None:
    with transaction() as db:
        if job := hold(db, job_id, attempt):
            job.detail = detail
            service.end(db, job, "failed", error)


def hand_over(job_id: int, attempt: int) -> None:
    """The worker was asked to stop, which is no fault of the job's."""
    with transaction() as db:
        if job := hold(db, job_id, attempt):
            service.queue_attempt(db, job, "Handed over, because its worker was stopped")


def set_back(job_id: int, attempt: int, why: str, *, pause: bool = False) -> None:
    """Try again from the last checkpoint, but not for ever: the job itself may be what kills its worker."""
    with transaction() as db:
        if job := hold(db, job_id, attempt):
            job.setbacks += 1
            if job.setbacks >= MOST_SETBACKS:
                service.end(db, job, "failed", f"{why} The job was tried {MOST_SETBACKS} times.")
            else:
                delay = min(2**job.setbacks, _LONGEST_PAUSE) if pause else 0
                service.queue_attempt(db, job, f"{why} Queued again", delay=delay)
                job.message = f"{why} Trying again."


def abandoned(db: Session) -> list[tuple[int, int]]:
    """The job and attempt of everything that runs on a worker that has gone silent."""
    running = db.execute(select(Job.id, Job.attempt, Job.worker_id).where(Job.state == "running")).all()
    alive = {worker.id for worker in workers.living(db)}  # read second, so that no new worker is missed
    return [(job.id, job.attempt) for job in running if job.worker_id not in alive]
