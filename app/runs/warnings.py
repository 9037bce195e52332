"""What would spoil a run or its verdict, said before the wait."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.decisions import Decision, decisions
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.review.sentences import percent
from conceptloop.app.runs.sentences import listed, quoted
from conceptloop.concepts.findings import Finding
from conceptloop.thresholds import FEWEST

Kind = Literal["no_flags", "unanswered", "nothing_left", "few_held_out", "missing_photos"]

SMALL = 0.1
_APART = 0.25  # a concept tells classes apart if its share of their images differs by this
_COVERED = 0.9  # of the picture


@dataclass(frozen=True)
class Caution:
    kind: Kind
    text: str
    action: str  # the words of a link to the page on which it can be put right
    address: str


def warnings_for(db: Session, extraction: Extraction, decided: list[Decision] | None = None) -> list[Caution]:
    project = db.get_one(Project, extraction.project_id)
    decided = decisions(db, extraction) if decided is None else decided
    of_round = select(Concept.id, Concept.finding).where(Concept.extraction_id == extraction.id)
    findings = dict(db.execute(of_round).tuples().all())
    found = [(decision, findings[decision.concept_id]) for decision in decided if not decision.earlier]
    review, photos = ("Go to the review", "review"), ("Add photos", "photos")
    said: list[tuple[Kind, str | None, tuple[str, str]]] = [
        ("no_flags", _no_flags(decided), review),
        ("unanswered", _unanswered(found), review),
        ("nothing_left", _nothing_left(found), review),
        ("few_held_out", too_few_held_out(db, project), photos),
    ]
    return [
        Caution(kind, text, action, f"/projects/{project.id}/{page}")
        for kind, text, (action, page) in said
        if text
    ]


def too_few_held_out(db: Session, project: Project) -> str | None:
    usable = select(Image.label, func.count()).where(
        Image.of(project.id), Image.split == "test", ~Image.lookalike
    )
    counts = Counter(dict(db.execute(usable.group_by(Image.label)).tuples().all()))
    lacking = [
        f"{FEWEST - counts[label]} more of “{name}”"
        for label, name in enumerate(project.classes)
        if counts[label] < FEWEST
    ]
    if not lacking:
        return None
    return (
        f"There are too few held-out photos to call a repair fixed: each class needs {FEWEST}. "
        f"Add {listed(lacking, 5, 'more classes')}, in a folder named “test”."
    )


def _no_flags(decided: Sequence[Decision]) -> str | None:
    if any(decision.flagged for decision in decided):
        return None
    return (
        "No concept is flagged, so a run has no shortcut to remove and its check nothing to test. "
        "To flag one, answer “Should not matter”."
    )


def _unanswered(found: Sequence[tuple[Decision, Finding]]) -> str | None:
    flagged = {decision.concept_id for decision, _ in found if decision.flagged}
    unanswered = [
        f"“{decision.name}” ({percent(finding.effect.value)} of decisions)"
        for decision, finding in sorted(found, key=lambda pair: -pair[1].effect.value)
        if decision.answer in (None, "unsure")
        and finding.effect.value >= SMALL
        and decision.surrounds_id not in flagged
    ]
    if not unanswered:
        return None
    return f"The model relies on {listed(unanswered)}, which nobody has judged. A run leaves that in place."


def _nothing_left(found: Sequence[tuple[Decision, Finding]]) -> str | None:
    """One flag alone gives no warning: what a shortcut hides from a model often has no concept of its own."""
    flagged = {decision.concept_id for decision, _ in found if decision.flagged}
    telling = [
        decision
        for decision, finding in found
        if decision.surrounds_id not in flagged
        and (finding.effect.value >= SMALL or max(finding.share) - min(finding.share) >= _APART)
    ]
    if len(telling) > 1 and all(decision.flagged for decision in telling):
        return (
            f"Every concept that tells the classes apart is flagged: {quoted(d.name for d in telling)}. "
            "If one of them is the real sign, the model is left nothing to decide by."
        )
    if sum(finding.area * min(finding.share) for d, finding in found if d.flagged) >= _COVERED:
        return "The flags cover nearly all of every photo, which leaves the model little to decide by."
    return None
