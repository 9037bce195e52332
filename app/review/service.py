"""Starting extractions, and recording what people say about their concepts."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.answers import Answer
from conceptloop.app.review.records import MAX_VALUE, Concept, Extraction, Rating
from conceptloop.app.review.schemas import NewRating, NewSettlement


def start_extraction(
    db: Session,
    project: Project,
    model: Model | None = None,
    count: int | None = None,
    *,
    mask_all: bool = True,
) -> Extraction:
    """Without a `model`, extracts again from this round's. A student starts the round after its parent's.

    `mask_all` goes on to mask the images outside the sample while the expert is busy with the review.
    """
    if count is not None and not 2 <= count <= MAX_VALUE:
        raise Refusal(f"Ask for 2 to {MAX_VALUE} concepts, or let the number be chosen automatically.")
    lock(db, project)
    model = model or _current_model(db, project)
    last = last_extraction(db, project)
    if last and not last.ready and last.job and last.job.active:
        if (last.model_id, last.count) == (model.id, count):
            return last  # a double click
        raise Conflict("Concepts are being extracted already. Wait for that to finish, or cancel it.")
    extraction = Extraction(project_id=project.id, model_id=model.id, round=_round(db, model), count=count)
    db.add(extraction)
    db.flush()
    extraction.job = jobs.enqueue(db, "extract", project.id, extraction_id=extraction.id, mask_all=mask_all)
    db.flush()
    return extraction


def _current_model(db: Session, project: Project) -> Model:
    extraction = newest_extraction(db, project)
    return db.get_one(Model, extraction.model_id) if extraction else project.teacher


def _round(db: Session, model: Model) -> int:
    return 1 if model.parent_id is None else 1 + _round(db, db.get_one(Model, model.parent_id))


def last_extraction(db: Session, project: Project) -> Extraction | None:
    """The last one that was started, whatever became of it."""
    own = select(Extraction).where(Extraction.project_id == project.id)
    return db.scalar(own.order_by(Extraction.id.desc()).limit(1))


def newest_extraction(db: Session, project: Project) -> Extraction | None:
    """The last one whose concepts are ready."""
    ready = select(Extraction).where(Extraction.project_id == project.id, Extraction.ready)
    return db.scalar(ready.order_by(Extraction.id.desc()).limit(1))


def require_extraction(db: Session, project: Project) -> Extraction:
    extraction = newest_extraction(db, project)
    if extraction is None:
        raise Conflict(f"“{project.name}” has no concepts yet. Extract them first.")
    return extraction


def find_model(db: Session, project: Project, model_id: int) -> Model:
    model = db.get(Model, model_id)
    if model is None or model.project_id != project.id:
        raise NotFound("This project has no such model.")
    return model


def find_concept(db: Session, project: Project, concept_id: int) -> Concept:
    concept = db.get(Concept, concept_id)
    if concept is None or concept.project_id != project.id:
        raise NotFound("This project has no such concept.")
    return concept


def active_concepts(db: Session, extraction: Extraction) -> list[Concept]:
    """In the order in which they were made, which is the order in which their masks are laid down."""
    active = select(Concept).where(Concept.extraction_id == extraction.id, ~Concept.retired)
    return list(db.scalars(active.order_by(Concept.id)))


def rate(db: Session, concept: Concept, user: User, given: NewRating) -> Rating:
    """Takes ratings of retired concepts too: an answer that was on its way must not be lost."""
    name, comment = given.name.strip(), given.comment.strip()
    last = _last_rating(db, concept, user)
    if last and (last.answer, last.name, last.comment) == (given.answer, name, comment):
        return last  # a browser sends again when it missed the acknowledgement
    rating = Rating(concept_id=concept.id, user_id=user.id, answer=given.answer, name=name, comment=comment)
    db.add(rating)
    db.flush()
    if name != (last.name if last else ""):
        concept.name = name or _name_from_others(db, concept, user)
    return rating


def rate_by_number(db: Session, project: Project, user: User, answers: Mapping[int, Answer]) -> list[Concept]:
    """Rates concepts of the newest extraction, and keeps the names and comments that `user` gave before."""
    concepts = {concept.number: concept for concept in active_concepts(db, require_extraction(db, project))}
    if unknown := answers.keys() - concepts.keys():
        known = ", ".join(map(str, sorted(concepts)))
        raise NotFound(f"“{project.name}” has no concept {min(unknown)} now. Its concepts are {known}.")
    for number, answer in answers.items():
        last = _last_rating(db, concepts[number], user)
        name, comment = (last.name, last.comment) if last else ("", "")
        rate(db, concepts[number], user, NewRating(answer=answer, name=name, comment=comment))
    return [concepts[number] for number in answers]


def _last_rating(db: Session, concept: Concept, user: User) -> Rating | None:
    own = select(Rating).where(Rating.concept_id == concept.id, Rating.user_id == user.id, ~Rating.settles)
    return db.scalar(own.order_by(Rating.id.desc()).limit(1))


def _name_from_others(db: Session, concept: Concept, user: User) -> str:
    named = select(Rating.name).where(
        Rating.concept_id == concept.id, Rating.user_id != user.id, Rating.name != ""
    )
    return db.scalar(named.order_by(Rating.id.desc()).limit(1)) or concept.carried_name


def settle(db: Session, concept: Concept, user: User, given: NewSettlement) -> Rating:
    """Overrules the median. Settling an earlier round's flag as "fine" lifts it."""
    settlement = Rating(
        concept_id=concept.id,
        user_id=user.id,
        settles=True,
        answer=given.answer,
        comment=given.comment.strip(),
    )
    db.add(settlement)
    db.flush()
    return settlement
