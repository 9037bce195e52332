"""What would spoil a run or its verdict, said before the wait."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.conditions.missing import missing_photos
from conceptloop.app.projects.records import Project
from conceptloop.app.review.answers import flags
from conceptloop.app.review.decisions import Decision, decisions
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.review.sentences import percent
from conceptloop.app.runs.held_out import held_out_counts
from conceptloop.app.runs.sentences import listed, quoted
from conceptloop.check.verdict import missing_held_out
from conceptloop.concepts.findings import Finding
from conceptloop.thresholds import THRESHOLDS

Kind = Literal["no_flags", "unanswered", "outvoted", "nothing_left", "few_held_out", "missing_photos"]

HEAD = (
    "The head alone seldom repairs a shortcut: the features that it reads stay as they are. "
    "It is there to compare with the paper. For a repair, train all weights."
)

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
    findings = dict(db.execute(of_round).all())
    found = [(decision, findings[decision.concept_id]) for decision in decided if not decision.earlier]
    review = "Go to the review", f"/projects/{project.id}/review"
    said = [
        Caution("no_flags", _no_flags(decided), *review),
        *_unanswered(found, f"/projects/{project.id}/review"),
        Caution("outvoted", _outvoted(decided), "Settle it", f"/projects/{project.id}/agreement"),
        Caution("nothing_left", _nothing_left([pair for pair in found if not pair[1].condition]), *review),
        *(
            Caution(
                "missing_photos",
                f"{missing.name}: {' '.join(missing.sentences)}",
                "Add them",
                missing.address,
            )
            for missing in missing_photos(db, extraction)
        ),
        Caution(
            "few_held_out", too_few_held_out(db, project), "Add photos", f"/projects/{project.id}/photos"
        ),
    ]
    return [caution for caution in said if caution.text]


def too_few_held_out(db: Session, project: Project) -> str:
    missing = missing_held_out(held_out_counts(db, project))
    lacking = [
        f"{more} more of “{name}”" for more, name in zip(missing, project.classes, strict=True) if more
    ]
    if not lacking:
        return ""
    return (
        f"There are too few held-out photos for a sure verdict: each class should have {THRESHOLDS.enough}. "
        f"Add {listed(lacking, 5, 'more classes')}, in a folder named “test”."
    )


def _no_flags(decided: Sequence[Decision]) -> str:
    if any(decision.flagged for decision in decided):
        return ""
    return (
        "No concept is flagged, so a run has no shortcut to remove and a check nothing to test. "
        "To flag one, answer “Should not matter”."
    )


def _unanswered(found: Sequence[tuple[Decision, Finding]], review: str) -> Iterator[Caution]:
    flagged = {decision.concept_id for decision, _ in found if decision.flagged}
    unanswered = {
        decision.concept_id: f"“{decision.name}” ({percent(finding.effect.value)} of decisions)"
        for decision, finding in sorted(found, key=lambda pair: -pair[1].effect.value)
        if decision.answer in (None, "unsure")
        and finding.effect.value >= THRESHOLDS.reliance
        and decision.surrounds_id not in flagged
    }
    if unanswered:
        names = listed(list(unanswered.values()))
        text = f"The model relies on {names}, which nobody has judged. A run leaves that in place."
        yield Caution("unanswered", text, "Answer it", f"{review}#concept-{next(iter(unanswered))}")


def _outvoted(decided: Sequence[Decision]) -> str:
    names = [
        decision.name
        for decision in decided
        if not (decision.flagged or decision.settlement)
        and any(flags(vote.answer) for vote in decision.votes)
    ]
    if not names:
        return ""
    return f"Someone flagged {quoted(names)} but was outvoted, so a run leaves that in place."


def _nothing_left(found: Sequence[tuple[Decision, Finding]]) -> str:
    """Of regions. One flag gives no warning: what a shortcut hides often has no concept of its own."""
    flagged = {decision.concept_id for decision, _ in found if decision.flagged}
    telling = [
        decision
        for decision, finding in found
        if decision.surrounds_id not in flagged
        and (finding.effect.value >= THRESHOLDS.reliance or max(finding.share) - min(finding.share) >= _APART)
    ]
    if len(telling) > 1 and all(decision.flagged for decision in telling):
        return (
            f"Every concept that tells the classes apart is flagged: {quoted(d.name for d in telling)}. "
            "If one of them is the real sign, the model is left nothing to decide by."
        )
    if sum(finding.area * min(finding.share) for d, finding in found if d.flagged) >= _COVERED:
        return "The flags cover nearly all of every photo, which leaves the model little to decide by."
    return ""
