"""Starting extractions, and which one is under review."""

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.records import MAX_VALUE, Concept, Extraction, Rating

_BUSY = "Concepts are being extracted already. Wait for that to finish, or cancel it."


def start_extraction(
    db: Session,
    project: Project,
    model: Model | None = None,
    count: int | None = None,
    *,
    general: bool = False,
    mask_all: bool = True,
) -> Extraction:
    """Without a `model`, extracts again from this round's. A student starts the round after its parent's.

    A model that has its concepts already gets them back with their answers, unless others are asked for.
    `mask_all` goes on to mask the images outside the sample while the expert is busy with the review.
    """
    if count is not None and not 2 <= count <= MAX_VALUE:
        raise Refusal(f"Ask for 2 to {MAX_VALUE} concepts, or let the number be chosen automatically.")
    lock(db, project)
    if model and count is None and not general:
        reviewed = db.scalar(_ready(project).where(Extraction.model_id == model.id).limit(1))
        if reviewed:
            return reopen(db, project, reviewed)
    model = model or _current_model(db, project)
    last = last_extraction(db, project)
    if last and last.under_way:
        if (last.model_id, last.count, last.general) == (model.id, count, general):
            return last  # a double click
        raise Conflict(_BUSY)
    extraction = Extraction(
        project_id=project.id,
        model_id=model.id,
        round=_round(db, model),
        count=count,
        general=general,
        turn=last.turn if last else 0,
    )
    db.add(extraction)
    db.flush()
    extraction.job = jobs.enqueue(db, "extract", project.id, extraction_id=extraction.id, mask_all=mask_all)
    db.flush()
    return extraction


def reopen(db: Session, project: Project, extraction: Extraction) -> Extraction:
    """Puts an extraction under review again. The one that it displaces keeps its answers too."""
    lock(db, project)
    last = last_extraction(db, project)
    if last and extraction is not newest_extraction(db, project):
        if last.under_way:
            raise Conflict(_BUSY)
        extraction.turn = last.turn + 1
        db.flush()
    return extraction


def _current_model(db: Session, project: Project) -> Model:
    extraction = newest_extraction(db, project)
    return db.get_one(Model, extraction.model_id) if extraction else project.teacher


def _round(db: Session, model: Model) -> int:
    return 1 if model.parent_id is None else 1 + _round(db, db.get_one(Model, model.parent_id))


def _latest_first(project: Project) -> Select[Extraction]:
    of_project = select(Extraction).where(Extraction.project_id == project.id)
    return of_project.order_by(Extraction.turn.desc(), Extraction.id.desc())


def _ready(project: Project) -> Select[Extraction]:
    return _latest_first(project).where(Extraction.ready)


def last_extraction(db: Session, project: Project) -> Extraction | None:
    """The last one that was started or reopened, whatever became of it."""
    return db.scalar(_latest_first(project).limit(1))


def newest_extraction(db: Session, project: Project) -> Extraction | None:
    """The one under review: the last that was started or reopened, of those whose concepts are ready."""
    return db.scalar(_ready(project).limit(1))


def ready_extractions(db: Session, project: Project) -> list[Extraction]:
    """The one under review comes first."""
    return list(db.scalars(_ready(project)))


def reviewed_models(db: Session, project: Project) -> set[int]:
    """The ids of the models that have concepts."""
    return {extraction.model_id for extraction in ready_extractions(db, project)}


def require_extraction(db: Session, project: Project) -> Extraction:
    extraction = newest_extraction(db, project)
    if extraction is None:
        raise Conflict(f"“{project.name}” has no concepts yet. Extract them first.")
    return extraction


def lock_review(db: Session, project: Project) -> Extraction:
    """Holds the concepts and their answers until the transaction ends, and forgets what was read before."""
    lock(db, project)
    db.expire_all()
    return require_extraction(db, project)


def last_rating(db: Session, project_id: int) -> int:
    """Its id. A page or a question passes it on as `seen`, to tell what has been said since."""
    return db.scalar(select(func.max(Rating.id)).join(Concept).where(Concept.project_id == project_id)) or 0


def find_extraction(db: Session, project: Project, extraction_id: int) -> Extraction:
    extraction = db.scalar(_ready(project).where(Extraction.id == extraction_id))
    if extraction is None:
        raise NotFound("This project has no such set of concepts.")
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
    """In the order in which they were made."""
    active = select(Concept).where(Concept.extraction_id == extraction.id, ~Concept.retired)
    return list(db.scalars(active.order_by(Concept.id)))
