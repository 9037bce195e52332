"""What a job is called outside the queue, and the page that shows its work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute, Session

from conceptloop.app.gate.records import Check
from conceptloop.app.jobs.records import Job
from conceptloop.app.runs.records import Judged, Run


@dataclass(frozen=True)
class Link:
    title: str
    address: str


def job_links(db: Session, jobs: Iterable[Job]) -> dict[int, Link]:
    """By job id, for those that belong to a run or a check."""
    ids = [job.id for job in jobs]

    def links(kind: type[Judged], column: InstrumentedAttribute[Any], ending: str = "") -> dict[int, Link]:
        found = db.execute(select(column, kind).where(column.in_(ids)))
        return {job_id: Link(record.title + ending, record.address) for job_id, record in found}

    return links(Run, Run.job_id) | links(Run, Run.recheck_id, ", checked again") | links(Check, Check.job_id)
