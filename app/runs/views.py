"""Findings arranged for reading: what the pages and the reports share."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.sentences import percent
from conceptloop.app.review.service import ready_extractions
from conceptloop.app.runs.findings import Accuracy, Findings, FlagOut
from conceptloop.app.runs.reading import wording_of
from conceptloop.app.runs.records import Judged, Run
from conceptloop.app.runs.results import results
from conceptloop.app.runs.schemas import ConceptResult
from conceptloop.app.web import templates

Item = TypeVar("Item")

# In the order to read.
_EDITS = ("untouched", "natural", "erased", "added", "moved", "swapped", "control")
_STATUSES = ("remains", "untested", "gone", "unused", None)

# Unlike `percent`, it does not round one mistake in 500 to "100%".
templates.filters["accuracy"] = lambda share: "–" if share is None else percent(share)
templates.filters["worst_first"] = lambda flags: sorted(flags, key=lambda flag: _STATUSES.index(flag.status))


def results_context(run: Run) -> dict[str, Any]:
    shown = results(run.project, run)
    sides = {"teacher": "Old model", "student": "New model"}
    concepts = sorted(shown.concepts, key=_concept_order)
    return findings_context(run, shown, sides) | {"run": shown.run, "concepts": concepts}


def findings_context(record: Judged, found: Findings, sides: dict[str, str]) -> dict[str, Any]:
    """`sides` names the models that are shown."""
    checked = [group for group in found.groups if group.edit != "challenge"]
    return {
        "project": record.project,
        "record": record,
        "results": found,
        "sides": sides,
        "words": wording_of(record),
        "picture": f"/api{record.address}/pictures/{{}}".format,
        "flag_blocks": _flag_blocks(found),
        "groups_by_class": _by_class(sorted(checked, key=lambda group: _EDITS.index(group.edit))),
        "challenge_groups": [group for group in found.groups if group.edit == "challenge"],
        "columns": _grouped(found.by_column, lambda group: group.column),
    }


def reviewed(db: Session, project: Project) -> dict[int, Extraction]:
    """By model id, the extraction that a review of it would open. The one under review comes first."""
    found: dict[int, Extraction] = {}
    for extraction in ready_extractions(db, project):
        found.setdefault(extraction.model_id, extraction)
    return found


def _concept_order(concept: ConceptResult) -> tuple[bool, bool, float]:
    return not concept.decision.flagged, concept.decision.importance is None, -concept.teacher


def _flag_blocks(found: Findings) -> list[list[FlagOut]]:
    """Flags that get the same advice stand together. All of them at once are shown only if that is news."""
    flags, together = list(found.flags), found.together
    if (
        together
        and together.status in ("remains", "untested")
        and together.status not in {f.status for f in flags}
    ):
        flags.append(together)
    flags.sort(key=lambda flag: -max(flag.before.value, flag.after.value))
    return _grouped(flags, lambda flag: (_STATUSES.index(flag.status), flag.advice))


def _by_class(groups: list[Accuracy]) -> list[list[Accuracy]]:
    """The class on which the student does worst comes first."""
    classes = _grouped(groups, lambda group: group.label)
    return sorted(classes, key=lambda groups: min((g.student.value, g.teacher.value) for g in groups))


def _grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> list[list[Item]]:
    return [list(members) for _, members in groupby(sorted(items, key=key), key)]
