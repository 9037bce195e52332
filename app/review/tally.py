"""What people have said of a concept, with what it inherits from those that it was split or merged from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.review.answers import Answer, combine, definite, disputed, flags, wording
from conceptloop.app.review.lineage import ancestors
from conceptloop.app.review.records import Concept, Rating


@dataclass(frozen=True)
class Vote:
    """One person's newest rating of one concept."""

    user_id: int
    who: str
    answer: Answer | None  # None: only a name or a comment so far
    name: str
    comment: str
    when: datetime
    rating_id: int = 0
    inherited: bool = False  # it was given to a concept that this one was made from

    @property
    def wording(self) -> str:
        return wording(self.answer)


@dataclass(frozen=True)
class Tally:
    votes: list[Vote]
    ruling: Vote | None  # the newest settlement, also one that only withdraws the one before

    @property
    def settlement(self) -> Vote | None:
        return self.ruling if self.ruling and self.ruling.answer is not None else None

    @property
    def answers(self) -> list[Answer]:
        return [vote.answer for vote in self.votes if vote.answer is not None]

    @property
    def answer(self) -> Answer | None:
        return self.settlement.answer if self.settlement else combine(self.answers)

    @property
    def disputed(self) -> bool:
        """A settlement ends a dispute, but an inherited one has not heard those who answered since."""
        if self.settlement is None:
            return disputed(self.answers)
        anew = [vote.answer for vote in self.votes if not vote.inherited]
        return self.settlement.inherited and any(disputed([self.answer, answer]) for answer in anew)

    @property
    def said(self) -> list[Vote]:
        return [*self.votes, self.ruling] if self.ruling else self.votes

    def of(self, user_id: int) -> Vote | None:
        return next((vote for vote in self.votes if vote.user_id == user_id), None)


def tallies(db: Session, concepts: Iterable[Concept]) -> dict[int, Tally]:
    """By id. An inherited answer counts until that person answers anew, and so does a settlement."""
    family = {member.id: member for concept in concepts for member in (concept, *ancestors(db, concept))}
    votes, rulings = _newest(db, list(family))
    made: dict[int, Tally] = {}
    for concept_id in sorted(family):  # a source is older than what was made from it
        mask_set = family[concept_id].mask_set
        handed = pool([made[source] for source in mask_set.sources if source not in mask_set.overruled])
        by_person = {vote.user_id: vote for vote in (*handed.votes, *votes[concept_id])}
        made[concept_id] = Tally(list(by_person.values()), rulings.get(concept_id, handed.ruling))
    return made


def tally_of(db: Session, concept: Concept) -> Tally:
    return tallies(db, [concept])[concept.id]


def _newest(db: Session, concept_ids: list[int]) -> tuple[dict[int, list[Vote]], dict[int, Vote]]:
    newest = (
        select(func.max(Rating.id))
        .where(Rating.concept_id.in_(concept_ids))
        .group_by(Rating.concept_id, Rating.user_id, Rating.settles)
    )
    votes: dict[int, list[Vote]] = defaultdict(list)
    rulings: dict[int, Vote] = {}
    # Columns, not records: fifty reviewers give hundreds of rows, on every visit to the review.
    said = Rating.user_id, User.name, Rating.answer, Rating.name, Rating.comment, Rating.created_at, Rating.id
    query = select(Rating.concept_id, Rating.settles, *said).join(User).where(Rating.id.in_(newest))
    for row in db.execute(query.order_by(Rating.id)):
        if row.settles:
            rulings[row.concept_id] = Vote(*row[2:])
        else:
            votes[row.concept_id].append(Vote(*row[2:]))
    return votes, rulings


def pool(sources: Sequence[Tally]) -> Tally:
    """What a concept inherits. A name stays behind, since it was the name of something else."""

    def handed(votes: Iterable[Vote]) -> list[Vote]:
        """The one that says the most comes last."""
        ranked = sorted(votes, key=lambda v: (flags(v.answer), definite(v.answer), v.answer is not None))
        return [replace(vote, name="", inherited=True) for vote in ranked]

    by_person = {vote.user_id: vote for vote in handed(vote for tally in sources for vote in tally.votes)}
    settlements = handed(tally.settlement for tally in sources if tally.settlement)
    return Tally(list(by_person.values()), settlements[-1] if settlements else None)


def differ(sources: Sequence[Tally]) -> bool:
    """Whether pooling them would change what one of them adds up to, or what one person has said."""
    pooled = pool(sources)
    theirs = {vote.user_id: vote.answer for vote in pooled.votes}
    return any(definite(tally.answer) and tally.answer != pooled.answer for tally in sources) or any(
        definite(vote.answer) and vote.answer != theirs[vote.user_id]
        for tally in sources
        for vote in tally.votes
    )
