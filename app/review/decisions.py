"""What the ratings add up to: the input of a retraining."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.review.answers import Answer, combine, flags, wording
from conceptloop.app.review.records import Concept, Extraction, Rating
from conceptloop.concepts.findings import Effect
from conceptloop.conditions.condition import Condition


@dataclass(frozen=True)
class Vote:
    """One person's newest rating of one concept."""

    user_id: int
    who: str
    answer: Answer | None  # None: only a name or a comment so far
    name: str
    comment: str
    when: datetime

    @property
    def wording(self) -> str:
        return wording(self.answer)


@dataclass(frozen=True)
class Tally:
    votes: list[Vote]
    settlement: Vote | None

    @property
    def answers(self) -> list[Answer]:
        return [vote.answer for vote in self.votes if vote.answer is not None]

    @property
    def answer(self) -> Answer | None:
        return self.settlement.answer if self.settlement else combine(self.answers)

    def of(self, user_id: int) -> Vote | None:
        return next((vote for vote in self.votes if vote.user_id == user_id), None)


@dataclass(frozen=True)
class Decision:
    """Plain values, so that a run can keep a frozen copy."""

    concept_id: int
    number: int
    name: str  # "Concept 3" where nobody has named it
    round: int
    earlier: bool  # a flag from an earlier extraction that is still in force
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


def tallies(db: Session, concept_ids: Iterable[int]) -> dict[int, Tally]:
    concept_ids = list(concept_ids)
    newest = (
        select(func.max(Rating.id))
        .where(Rating.concept_id.in_(concept_ids))
        .group_by(Rating.concept_id, Rating.user_id, Rating.settles)
    )
    votes: dict[int, list[Vote]] = defaultdict(list)
    settlements: dict[int, Vote | None] = {}
    # Columns, not records: fifty reviewers give hundreds of rows, on every visit to the review.
    said = Rating.user_id, User.name, Rating.answer, Rating.name, Rating.comment, Rating.created_at
    query = select(Rating.concept_id, Rating.settles, *said).join(User).where(Rating.id.in_(newest))
    for row in db.execute(query.order_by(Rating.id)):
        concept_id, settles, vote = row.concept_id, row.settles, Vote(*row[2:])
        if settles:
            settlements[concept_id] = None if vote.answer is None else vote
        else:
            votes[concept_id].append(vote)
    return {concept_id: Tally(votes[concept_id], settlements.get(concept_id)) for concept_id in concept_ids}


def decisions(db: Session, extraction: Extraction) -> list[Decision]:
    """Every active concept of `extraction`, and the flags of earlier extractions.

    Where masks overlap the later concept gets the pixel. So concepts that nobody has judged come first, and
    then the larger before the smaller: a mark lies on top of the region around it.
    """
    rows = db.execute(
        select(Concept, Extraction.round)
        .join(Extraction, Extraction.id == Concept.extraction_id)
        .where(Concept.project_id == extraction.project_id, Extraction.id <= extraction.id, ~Concept.retired)
        .order_by(Concept.id)
    ).all()
    tallied = tallies(db, (concept.id for concept, _ in rows))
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
    in_force = [decision for decision in made if decision.flagged or not decision.earlier]
    areas = {concept.id: concept.finding.area for concept, _ in rows}
    return sorted(in_force, key=lambda each: (each.answer not in (None, "unsure"), -areas[each.concept_id]))
