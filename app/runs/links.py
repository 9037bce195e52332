"""What a job is called outside the queue, and the page that shows its work."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.jobs.records import Job
from conceptloop.app.runs.records import Run


@dataclass(frozen=True)
class Link:
    title: str
    address: str


def job_links(db: Session, jobs: Iterable[Job]) -> dict[int, Link]:
    """By job id, for those that belong to a run."""
    runs = db.scalars(select(Run).where(Run.job_id.in_([job.id for job in jobs])))
    return {run.job_id: Link(run.title, run.address) for run in runs}
