"""Hold the records against what was promised."""

import hashlib
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from benchmarks.faults.faults import Loss
from benchmarks.faults.users import Tally
from conceptloop.app import storage
from conceptloop.app.jobs.records import Job, LogLine
from conceptloop.app.projects.records import Model
from conceptloop.app.review.records import Rating
from conceptloop.app.runs.records import Run

TAKEOVER_LIMIT = 60  # seconds


def audit(db: Session, tally: Tally, losses: list[Loss]) -> tuple[dict[str, Any], list[str]]:
    """Returns the figures, and the promises that were broken."""
    stored = dict(db.execute(select(Rating.id, Rating.comment)).all())
    jobs = db.scalars(select(Job).order_by(Job.id)).all()
    log = db.scalars(select(LogLine).order_by(LogLine.id)).all()
    endings = Counter(line.job_id for line in log if line.text.startswith("Ended"))
    resumed = {line.job_id for line in log if "from the last checkpoint" in line.text}
    takeovers = [_takeover_seconds(loss, log) for loss in losses]

    runs = [run for run in db.scalars(select(Run).order_by(Run.id)) if run.student]
    weights = {
        run.id: hashlib.sha256(storage.get(run.student.weights_key)).hexdigest()
        for run in runs
        if run.student
    }
    unbroken = {run.options.seed: weights[run.id] for run in reversed(runs)}  # the first ran before any fault

    figures: dict[str, Any] = {
        "ratings acknowledged": len(tally.ratings),
        "requests told to try again": len(tally.unavailable),
        "jobs": len(jobs),
        "attempts": sum(job.attempt for job in jobs),
        "jobs that were interrupted": Counter(job.kind for job in jobs if job.attempt > 1),
        "retrainings": len(runs),
        "retrainings resumed from a checkpoint": sum(run.job_id in resumed for run in runs),
        "takeovers": len(takeovers),
        "median takeover, s": round(statistics.median(takeovers or [0]), 1),
        "longest takeover, s": round(max(takeovers, default=0), 1),
    }
    must_be_zero = {
        "ratings lost": sum(stored.get(key) != comment for key, comment in tally.ratings.items()),
        "other errors": len(tally.errors),
        "jobs that did not end exactly once": sum(job.active or endings[job.id] != 1 for job in jobs),
        "jobs that failed": sum(job.state == "failed" for job in jobs),
        "models without a run": db.execute(select(func.count(Model.parent_id))).scalar_one() - len(runs),
        "weights unlike the unbroken run's": sum(
            weights[run.id] != unbroken[run.options.seed] for run in runs
        ),
        f"takeovers later than {TAKEOVER_LIMIT} s": sum(seconds > TAKEOVER_LIMIT for seconds in takeovers),
    }
    broken = [name for name, count in must_be_zero.items() if count]
    details = tally.errors[:5] + [f"job {job.id}: {job.error}" for job in jobs if job.error]
    return figures | must_be_zero, broken + details


def _takeover_seconds(loss: Loss, log: Sequence[LogLine]) -> float:
    """Until a later attempt started, or the job ended because it was all but done when the fault struck."""
    for line in log:
        started = re.match(r"Attempt (\d+) started", line.text)
        moved_on = int(started[1]) > loss.attempt if started else line.text.startswith("Ended")
        if line.job_id == loss.job_id and moved_on:
            return max((line.created_at - loss.at).total_seconds(), 0)
    return float("inf")
