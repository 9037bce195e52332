"""What a running job is given."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.errors import Unavailable, explain
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.worker import attempts

_REPORT_SECONDS = 0.5
_PAUSE_SECONDS = 0.2
_ESTIMATE_AFTER_SECONDS = 3


class Superseded(BaseException):
    """The job was cancelled or taken over. Not an `Exception`, so that no job's handler swallows it."""


class JobContext:
    """A job may be cut off at any point and run again, so it writes its results in one `finish()`."""

    def __init__(self, job: Job, project: Project, device: str) -> None:
        self.id = job.id
        self.project_id = job.project_id
        self.device = device
        self.result: dict[str, Any] | None = None
        self.finished = False
        self._attempt, self._worker_id = job.attempt, job.worker_id
        self._checkpoints = f"{project.prefix.rstrip('/')}/checkpoints/{job.id}"
        self._checkpoint_key = job.checkpoint_key
        self._stage: str | None = None
        self._reported_at = 0.0
        self._first_report: tuple[float, float] | None = None  # time and fraction

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Commits only if this attempt is still the newest. Do no long computation inside."""
        with transaction() as db:
            attempts.limit_idling(db)
            yield db
            self._hold(db)

    @contextmanager
    def finish(self) -> Iterator[Session]:
        """Like `transaction()`, and marks the job done with `self.result` in the same commit."""
        with transaction() as db:
            attempts.limit_idling(db)
            yield db
            job = self._hold(db)
            job.result, job.fraction, job.checkpoint_key = self.result, 1.0, None
            service.end(db, job, "done")
        self.finished = True
        if self._checkpoint_key:
            self._discard(self._checkpoints)

    def progress(self, fraction: float, message: str) -> None:
        """Cheap enough to call for every batch: it writes twice a second, and at every new step."""
        moment, stage = time.monotonic(), service.stage(message)
        if stage == self._stage and moment - self._reported_at < _REPORT_SECONDS:
            return
        fraction = min(max(float(fraction), 0.0), 1.0)
        try:
            with transaction() as db:
                job = self._hold(db)
                job.fraction, job.message = fraction, message
                job.seconds_left = self._time_left(moment, fraction)
                if stage != self._stage:
                    service.note(db, job, message)
        except DBAPIError as error:
            # A lost report is no reason to lose the work. If the outage lasts, the lease ends the job.
            if not isinstance(explain(error), Unavailable):
                raise
        self._stage, self._reported_at = stage, time.monotonic()

    def background_progress(self, fraction: float, message: str) -> None:
        """For work that nobody waits for: it also pauses while this worker runs a short job beside it."""
        reported_at = self._reported_at
        self.progress(fraction, message)
        while self._reported_at != reported_at and self._has_company():
            time.sleep(_PAUSE_SECONDS)

    def load_checkpoint(self) -> bytes | None:
        if self._checkpoint_key is None:
            return None
        checkpoint = storage.get(self._checkpoint_key)
        with transaction() as db:
            service.note(db, self._hold(db), "Going on from the last checkpoint")
        return checkpoint

    def save_checkpoint(self, checkpoint: bytes) -> None:
        key = f"{self._checkpoints}/{uuid4().hex}/state"
        storage.put(key, checkpoint)
        with transaction() as db:
            job = self._hold(db)
            job.checkpoint_key, job.setbacks = key, 0
        if self._checkpoint_key:
            self._discard(self._checkpoint_key.removesuffix("/state"))
        self._checkpoint_key = key

    def _has_company(self) -> bool:
        others = select(Job.id).where(
            Job.worker_id == self._worker_id, Job.state == "running", Job.id != self.id
        )
        with transaction() as db:
            return db.scalar(others.limit(1)) is not None

    def _hold(self, db: Session) -> Job:
        job = attempts.hold(db, self.id, self._attempt)
        if job is None:
            raise Superseded
        return job

    def _time_left(self, moment: float, fraction: float) -> float | None:
        # A resumed job leaps to where it was, so the pace is measured from its first report above zero.
        if self._first_report is None and fraction > 0:
            self._first_report = (moment, fraction)
        since, start = self._first_report or (moment, fraction)
        if moment - since < _ESTIMATE_AFTER_SECONDS or fraction <= start:
            return None
        return (moment - since) * (1 - fraction) / (fraction - start)

    @staticmethod
    def _discard(prefix: str) -> None:
        with suppress(Unavailable):  # a checkpoint left behind costs space, not correctness
            storage.delete_prefix(prefix)
