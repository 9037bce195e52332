"""What the ratings add up to: the input of a retraining."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.review.answers import Answer, definite, flags, wording
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.review.tally import Vote, tallies
from conceptloop.concepts.findings import Effect
from conceptloop.conditions.condition import Condition


@dataclass(frozen=True)
class Decision:
    """Plain values, so that a run can keep a frozen copy."""

    concept_id: int
    number: int
    name: str  # "Concept 3" where nobody has named it
    round: int
    earlier: bool  # a flag that is still in force, from an extraction that was under review before
    surrounds_id: int | None  # the concept that it is a halo of
    answer: Answer | None  # settled, or else the median
    votes: list[Vote]
    settlement: Vote | None
    effect: Effect | None = None  # as the review showed it; None in runs of version 0.1
    condition: Condition | None = None

    @property
    def importance(self) -> float | None:
        return self.answer if isinstance(self.answer, float) else None

    @property
    def fine(self) -> bool:
        return self.answer == "fine"

    @property
    def flagged(self) -> bool:
        return flags(self.answer)

    @property
    def wording(self) -> str:
        return wording(self.answer)


def decisions(db: Session, extraction: Extraction) -> list[Decision]:
    """Every active concept of `extraction`, and the flags of all other extractions, in `layered` order."""
    rows = db.execute(
        select(Concept, Extraction.round)
        .join(Extraction, Extraction.id == Concept.extraction_id)
        .where(Concept.project_id == extraction.project_id, ~Concept.retired)
        .order_by(Concept.id)
    ).all()
    tallied = tallies(db, (concept for concept, _ in rows))
    made = [
        Decision(
            concept_id=concept.id,
            number=concept.number,
            name=concept.title,
            round=round_,
            earlier=concept.extraction_id != extraction.id,
            surrounds_id=concept.surrounds_id,
            answer=tallied[concept.id].answer,
            votes=[vote for vote in tallied[concept.id].votes if vote.answer is not None],
            settlement=tallied[concept.id].settlement,
            effect=concept.finding.effect,
            condition=concept.finding.condition,
        )
        for concept, round_ in rows
    ]
    in_force = _each_condition_once([each for each in made if each.flagged or not each.earlier])
    return layered(in_force, {concept.id: concept.finding.area for concept, _ in rows})


def layered(decided: Iterable[Decision], areas: Mapping[int, float]) -> list[Decision]:
    """Where masks overlap the later concept gets the pixel.

    So concepts that nobody has judged come first, and then the larger before the smaller: a mark lies on
    top of the region around it. A flag counts as half its size, so that it does not lose its pixels to the
    same thing found again, and approved by somebody who never saw the flag.
    """
    return sorted(decided, key=lambda d: (definite(d.answer), -areas[d.concept_id] / (2 if d.flagged else 1)))


def _each_condition_once(decided: list[Decision]) -> list[Decision]:
    """Every extraction finds sharpness again. Flagged in several, it is still varied only once."""

    def identity(decision: Decision) -> object:
        condition = decision.condition
        return (condition.probe, condition.column) if condition and decision.flagged else decision.concept_id

    return list({identity(each): each for each in sorted(decided, key=lambda d: not d.earlier)}.values())
