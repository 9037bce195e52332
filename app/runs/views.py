"""Results arranged for reading: what the results page and the report share."""

from functools import partial
from itertools import groupby
from typing import Any

from conceptloop.app.review.sentences import percent
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results
from conceptloop.app.runs.schemas import ConceptResult
from conceptloop.app.runs.sentences import names
from conceptloop.app.web import templates
from conceptloop.check.verdict import Group

_EDITS = ("untouched", "erased", "added", "moved", "swapped", "widened", "natural", "challenge")  # in the order to read

# Unlike `percent`, it does not round one mistake in 500 to "100%".
templates.filters["accuracy"] = lambda share: "–" if share is None else percent(share)


def results_context(run: Run) -> dict[str, Any]:
    shown = results(run.project, run)
    flagged = [value for value, decision in enumerate(run.decisions, 1) if decision.flagged]
    return {
        "project": run.project,
        "run": shown.run,
        "results": shown,
        "concepts": sorted(shown.concepts, key=_concept_order),
        "groups_by_class": _by_class(shown.groups),
        "names": partial(names, run.decisions),
        "flagged": flagged,
    }


def _concept_order(concept: ConceptResult) -> tuple[bool, bool, float]:
    return not concept.decision.flagged, concept.decision.importance is None, -concept.teacher


def _by_class(groups: list[Group]) -> list[list[Group]]:
    """The class on which the student does worst comes first."""
    ordered = sorted(groups, key=lambda group: (group.label, _EDITS.index(group.edit)))
    classes = [list(own) for _, own in groupby(ordered, lambda group: group.label)]
    return sorted(classes, key=lambda own: min((g.student.value, g.teacher.value) for g in own))
