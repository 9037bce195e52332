"""The concepts as one person may see them. What a blind review holds back is decided here alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.accounts.service import is_engineer
from conceptloop.app.conditions import sentences as of_conditions
from conceptloop.app.errors import Forbidden, NotFound
from conceptloop.app.projects.records import Project
from conceptloop.app.review import service
from conceptloop.app.review.answers import Answer, flags
from conceptloop.app.review.records import Concept, Extraction, mask_set_key
from conceptloop.app.review.schemas import ConceptOut, ExtractionOut, PairOut, Revealed, ReviewOut, Standing
from conceptloop.app.review.sentences import (
    FEW,
    counted_sentence,
    effect_sentence,
    outcome_sentence,
    seen_sentence,
)
from conceptloop.app.review.tally import Tally, tallies, tally_of

NO_EFFECT = 0.05  # one changed decision among the two dozen that are tried can be chance
ALWAYS_SHOWN = 3  # where nothing has an effect there must still be something to review
UNFOLDED = 8  # of the concepts that were found: about a minute's work


@dataclass(frozen=True)
class Viewer:
    user: User
    project: Project
    engineer: bool

    @classmethod
    def of(cls, db: Session, user: User, project: Project) -> "Viewer":
        return cls(user, project, is_engineer(db, user, project))

    def sees_all(self, tally: Tally) -> bool:
        mine = tally.of(self.user.id)
        return self.engineer or not self.project.blind or (mine is not None and mine.answer is not None)

    def name(self, concept: Concept, tally: Tally) -> str:
        """Another person's name for a concept can give their answer away."""
        mine = tally.of(self.user.id)
        return (mine and mine.name) or (concept.name if self.sees_all(tally) else concept.carried_name)


def visible_names(db: Session, viewer: Viewer, concepts: Sequence[Concept]) -> dict[int, str]:
    tallied = tallies(db, concepts)
    return {c.id: viewer.name(c, tallied[c.id]) or f"Concept {c.number}" for c in concepts}


def arrange(concepts: Sequence[Concept]) -> tuple[list[Concept], list[Concept]]:
    """Those to review, the largest effect first, and those that are folded away."""
    ranked = sorted(concepts, key=lambda concept: (concept.finding.rank, concept.id))
    shown: set[int] = set()
    for concept in ranked:
        fills = concept.has_mask and len(shown) < ALWAYS_SHOWN
        if concept.found and len(shown) < UNFOLDED and (fills or concept.finding.effect.value >= NO_EFFECT):
            shown |= {concept.id, *(halo.id for halo in ranked if halo.surrounds_id == concept.id)}
    shown |= {concept.id for concept in ranked if not concept.found}
    return [c for c in ranked if c.id in shown], [c for c in ranked if c.id not in shown]


def review(db: Session, viewer: Viewer) -> ReviewOut:
    newest, last = service.newest_extraction(db, viewer.project), service.last_extraction(db, viewer.project)
    shown, folded = arrange(service.active_concepts(db, newest) if newest else [])
    tallied = tallies(db, shown + folded)
    return ReviewOut(
        extraction=describe_extraction(newest) if newest else None,
        coming=describe_extraction(last) if last and last is not newest else None,
        concepts=[_describe(viewer, c, tallied[c.id], folded=c in folded) for c in shown + folded],
    )


def standing(db: Session, project: Project, user: User) -> Standing:
    active = service.active_concepts(db, service.require_extraction(db, project))
    tallied = tallies(db, active)
    return Standing(mine={concept.id: tallied[concept.id].of(user.id) for concept in active})


def describe_extraction(extraction: Extraction) -> ExtractionOut:
    return ExtractionOut.model_validate(extraction, from_attributes=True)


def masks_address(project_id: int, mask_set_id: str) -> str:
    return f"/api/projects/{project_id}/masks/{mask_set_id}"


def describe(db: Session, viewer: Viewer, concept: Concept) -> ConceptOut:
    """By itself, so also one that is not under review."""
    return _describe(viewer, concept, tally_of(db, concept), folded=False)


def _describe(viewer: Viewer, concept: Concept, tally: Tally, *, folded: bool) -> ConceptOut:
    condition = concept.finding.condition
    if condition and not viewer.sees_all(tally):  # the rest is about the photos, not the model
        condition = replace(condition, tried=[], right=[], together=[])
    return ConceptOut(
        id=concept.id,
        number=concept.number,
        name=viewer.name(concept, tally),
        kind="region" if concept.has_mask else "condition",
        probe=condition.probe if condition else None,
        column=condition.column if condition else None,
        condition=condition,
        origin=concept.mask_set.origin,
        folded=folded,
        surrounds_id=concept.surrounds_id,
        carried=concept.mask_set.origin == "extract" and bool(concept.carried_name),
        masks=masks_address(concept.project_id, concept.mask_set_id) if concept.has_mask else None,
        value=concept.value,
        examples=concept.sightings,
        mine=tally.of(viewer.user.id),
        revealed=_reveal(viewer, concept, tally),
    )


def _sentences(concept: Concept, classes: Sequence[str]) -> tuple[str, str]:
    """What it does to the model, and where it is seen."""
    finding, labels = concept.finding, [sighting.label for sighting in concept.sightings]
    if condition := finding.condition:
        does = of_conditions.effect_sentence(condition, finding.effect, classes)
        return does, of_conditions.seen_sentence(condition, classes)
    seen = (
        counted_sentence(labels, classes) if 0 < len(labels) < FEW else seen_sentence(finding.share, classes)
    )
    return effect_sentence(finding.effect, classes), seen


def outcome(concept: Concept, answer: Answer | None) -> str:
    """What a retraining does with this answer. A condition has no importance to lower."""
    condition = concept.finding.condition
    if condition and isinstance(answer, float):
        return of_conditions.outcome_sentence(condition) if flags(answer) else outcome_sentence("fine", 0)
    return outcome_sentence(answer, concept.finding.importance)


def _reveal(viewer: Viewer, concept: Concept, tally: Tally) -> Revealed | None:
    if not viewer.sees_all(tally):
        return None
    finding, project = concept.finding, viewer.project
    pairs = [
        PairOut(
            before=f"/projects/{project.id}/images/{change.image_id}/picture",
            after=f"/api/projects/{project.id}/concepts/{concept.id}/changes/{change.name}",
            box=change.box,
            predicted_before=change.predicted_before,
            predicted_after=change.predicted_after,
        )
        for change in concept.changes
    ]
    does, seen = _sentences(concept, project.classes)
    return Revealed(
        importance=finding.importance,
        effect=finding.effect,
        share=finding.share,
        effect_sentence=does,
        seen_sentence=seen,
        pairs=pairs,
        others=[vote for vote in tally.votes if vote.user_id != viewer.user.id and vote.answer is not None],
        settlement=tally.settlement,
        answer=tally.answer,
        outcome=outcome(concept, tally.answer),
    )


def change_key(db: Session, viewer: Viewer, concept: Concept, name: str) -> str:
    """Where an edited picture is stored."""
    if not viewer.sees_all(tally_of(db, concept)):
        raise Forbidden("Answer first. Then you can see what this concept does to the model.")
    if name not in (change.name for change in concept.changes):
        raise NotFound("This concept has no such picture.")
    return mask_set_key(viewer.project, concept.mask_set_id, name)
