"""Which run is best. Validation figures rank them: choosing on the check's images would spoil the check."""

from collections.abc import Sequence

from conceptloop.app.review.records import Extraction
from conceptloop.app.runs.records import Run


def rivals(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The finished runs that were validated as `run` was, best first and the harmed ones last.

    Of equals, the newer comes first.
    """
    merits = {
        other: other.outcome.merit
        for other in runs
        if other.outcome
        and (other.teacher_id, other.last_image_id, other.flagged)
        == (run.teacher_id, run.last_image_id, run.flagged)
    }
    return sorted(
        merits, key=lambda other: (other.verdict != "harmed", merits[other], other.id), reverse=True
    )


def best_of(runs: Sequence[Run]) -> Run | None:
    """The first in the newest ranking, unless it is harmed. A run on older flags never stands in for it."""
    first = leader_of(runs)
    return first if first and first.verdict != "harmed" else None


def leader_of(runs: Sequence[Run]) -> Run | None:
    """Of the round that was under review last and has a finished run, on the newest flags and images."""
    finished = [run for run in runs if run.finished]
    if not finished:
        return None
    # "Try harder" on an old run repeats old flags, so it does not make them the newest.
    newest = max(finished, key=lambda run: (*_recency(run.extraction), run.origin is None, run.id))
    return rivals(newest, finished)[0]


def _recency(extraction: Extraction) -> tuple[int, int]:
    return extraction.turn, extraction.id
