"""The workers and the queue, as far as one user may see them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import Membership, User
from conceptloop.app.jobs import workers
from conceptloop.app.jobs.records import Job
from conceptloop.app.jobs.schemas import WorkerStatus

LIMIT = 100


def jobs_for(db: Session, user: User) -> list[Job]:
    """Of the projects where the user is an engineer: the jobs under way, then the newest that have ended."""
    jobs = select(Job).limit(LIMIT)
    if not user.is_administrator:
        engineered = select(Membership.project_id).where(
            Membership.user_id == user.id, Membership.role == "engineer"
        )
        jobs = jobs.where(Job.project_id.in_(engineered))
    active = Job.state.in_(["queued", "running"])
    under_way = db.scalars(jobs.where(active).order_by(Job.state.desc(), Job.id))
    return [*under_way, *db.scalars(jobs.where(~active).order_by(Job.id.desc()))]


def workers_with(db: Session, visible: list[Job]) -> list[WorkerStatus]:
    busy = set(db.scalars(select(Job.worker_id).where(Job.state == "running")))
    return [
        WorkerStatus(
            id=worker.id,
            host=worker.host,
            pid=worker.pid,
            device=worker.device,
            warning=worker.warning,
            started_at=worker.started_at,
            job_ids=[job.id for job in visible if job.state == "running" and job.worker_id == worker.id],
            busy=worker.id in busy,
        )
        for worker in workers.living(db)
    ]
