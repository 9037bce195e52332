"""Which run is best. Only validation figures count: choosing on the check's images would spoil the check."""

from collections.abc import Sequence

from conceptloop.app.runs.records import Run


def rivals(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The finished runs that were validated as `run` was, best first. Of equals, the newer comes first."""
    merits = {
        other: other.outcome.merit
        for other in runs
        if other.outcome
        and (other.teacher_id, other.last_image_id, other.flagged)
        == (run.teacher_id, run.last_image_id, run.flagged)
    }
    return sorted(merits, key=lambda other: (merits[other], other.id), reverse=True)


def best_of(runs: Sequence[Run]) -> Run | None:
    """The best run of the newest round that has a finished one, on the newest flags and images."""
    finished = [run for run in runs if run.finished]
    if not finished:
        return None
    # "Try harder" on an old run repeats old flags, so it does not make them the newest.
    newest = max(finished, key=lambda run: (run.extraction_id, run.origin_id is None, run.id))
    return rivals(newest, finished)[0]
