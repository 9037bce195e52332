"""Recording what people say. What is acknowledged counts, and what could not count is refused."""

from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.accounts.service import is_engineer
from conceptloop.app.database import now
from conceptloop.app.errors import Conflict, NotFound
from conceptloop.app.projects.records import Project
from conceptloop.app.review import lineage, service
from conceptloop.app.review.answers import Answer, flags
from conceptloop.app.review.records import Concept, Rating, Stamp
from conceptloop.app.review.schemas import NewRating, NewSettlement, Saved
from conceptloop.app.review.tally import tallies, tally_of

_UNSAID = {"answer": None, "name": "", "comment": ""}


def rate(db: Session, project: Project, concept: Concept, user: User, given: NewRating) -> Saved:
    """Changes only the fields that were given, so that one tab cannot wipe what was said in another."""
    under_review = service.lock_review(db, project).id == concept.extraction_id
    heirs = _heirs(db, concept, user)
    mine = tally_of(db, concept).of(user.id)
    last = db.get_one(Rating, mine.rating_id) if mine else None
    before = {field: getattr(mine, field) for field in _UNSAID} if mine else _UNSAID
    said, stamps = before | given.changes, _stamped(last, concept, given)
    if last and last.concept_id == concept.id and said == before:
        rating, last.stamps = last, stamps  # said again, or sent again after a missed acknowledgement
    else:
        db.add(rating := Rating(concept_id=concept.id, user_id=user.id, stamps=stamps, **said))
        db.flush()
    if said["name"] != before["name"]:
        concept.name = _shared_name(db, project, concept)
    withdraws = mine is not None and flags(mine.answer) and not flags(rating.answer)
    if not (under_review or withdraws or _all_flagged(db, heirs)):
        raise Conflict(f"Concept {concept.number} is no longer under review: there are other concepts now.")
    return _saved(rating, concept, heirs, under_review)


def _heirs(db: Session, concept: Concept, user: User | None) -> list[Concept]:
    """The concepts that a rating of this one would count for. Without a `user`, a settlement."""
    heirs = lineage.heirs(db, concept)
    if not concept.retired:
        return heirs
    if lineage.only_split(db, concept, heirs):
        tallied = tallies(db, [concept, *heirs])
        whole, *parts = (
            said.rating_id if (said := tallied[c.id].of(user.id) if user else tallied[c.id].ruling) else None
            for c in (concept, *heirs)
        )
        if all(part in (None, whole) for part in parts):  # or a part has been answered anew, which stands
            return heirs
    raise Conflict(f"{lineage.fate(db, concept)}, so it takes no more answers.")


def _stamped(last: Rating | None, concept: Concept, given: NewRating) -> dict[str, Stamp]:
    """Refuses a change that has waited on one device while the same field was written on another."""
    stamps: dict[str, Stamp] = {}
    if last:
        stamps |= last.stamps or dict.fromkeys(_UNSAID, Stamp(last.created_at, ""))
    stamp = Stamp(now() - timedelta(seconds=given.age), given.device)
    for field, value in given.changes.items():
        other = stamps.get(field, stamp)
        if not given.age or other.at <= stamp.at or "" != stamp.device == other.device:
            stamps[field] = stamp
        elif value != getattr(last, field):
            raise Conflict(
                f"You gave Concept {concept.number} a newer {field} on another device, and that one stays."
            )
    return stamps


def _shared_name(db: Session, project: Project, concept: Concept) -> str:
    """That of whoever named it first, with engineers before reviewers. The others' names stay their own."""
    names: dict[User, str] = {}
    history = select(Rating).where(Rating.concept_id == concept.id, ~Rating.settles).order_by(Rating.id)
    for rating in db.scalars(history):
        if rating.name:
            names[rating.user] = rating.name
        else:
            names.pop(rating.user, None)
    first = min(names, key=lambda namer: not is_engineer(db, namer, project), default=None)
    return names[first] if first else concept.carried_name


def _all_flagged(db: Session, concepts: list[Concept]) -> bool:
    tallied = tallies(db, concepts)
    return all(flags(tallied[concept.id].answer) for concept in concepts)


def _saved(rating: Rating, concept: Concept, heirs: list[Concept], under_review: bool) -> Saved:
    note = ""
    if not under_review:
        note = f"Concept {concept.number} is no longer under review. Only a flag on it stays in force."
    elif concept.retired:
        note = f"Concept {concept.number} has been split. This counts for {lineage.numbered(heirs)}."
    return Saved(id=rating.id, created_at=rating.created_at, note=note)


def rate_by_number(db: Session, project: Project, user: User, answers: Mapping[int, Answer]) -> list[Concept]:
    """Rates concepts that are under review."""
    concepts = {c.number: c for c in service.active_concepts(db, service.lock_review(db, project))}
    if unknown := answers.keys() - concepts.keys():
        known = ", ".join(map(str, sorted(concepts)))
        raise NotFound(f"“{project.name}” has no concept {min(unknown)} now. Its concepts are {known}.")
    for number, answer in answers.items():
        rate(db, project, concepts[number], user, NewRating(answer=answer))
    return [concepts[number] for number in answers]


def settle(db: Session, project: Project, concept: Concept, user: User, given: NewSettlement) -> Saved:
    """Overrules the median. Settling an earlier round's flag as "fine" lifts it."""
    under_review = service.lock_review(db, project).id == concept.extraction_id
    heirs, tally = _heirs(db, concept, None), tally_of(db, concept)
    if given.seen is not None:
        weighty = [vote for vote in tally.said if vote is tally.ruling or flags(vote.answer)]
        if unseen := [v for v in weighty if v.rating_id > given.seen and v.answer != given.answer]:
            raise Conflict(
                f"{unseen[-1].who} has answered “{unseen[-1].wording}” since this page was loaded. "
                "Reload it, and settle again if you still want to."
            )
    settlement = Rating(
        concept_id=concept.id,
        user_id=user.id,
        settles=True,
        answer=given.answer,
        comment=given.comment.strip(),
    )
    db.add(settlement)
    db.flush()
    if not (under_review or flags(tally.answer) or tally.settlement or _all_flagged(db, heirs)):
        raise Conflict(f"Concept {concept.number} is no longer under review, and has no flag to lift.")
    return _saved(settlement, concept, heirs, under_review)
