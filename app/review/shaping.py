"""Concepts that people make: by splitting, merging or pointing. The worker does the making."""

from collections.abc import Iterable, Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review import service
from conceptloop.app.review.records import MAX_NUMBER, Concept, Extraction, Mask, MaskSet, mask_set_key
from conceptloop.app.review.schemas import MAX_BRUSHED, Made, NewSearch, SearchOut

SEARCH_FILE = "search.json"


def split(db: Session, project: Project, concept: Concept) -> Job:
    extraction = service.require_extraction(db, project)
    require_active(extraction, [concept])
    return jobs.enqueue(db, "split", project.id, quick=True, concept_id=concept.id)


def merge(db: Session, project: Project, concept_ids: Iterable[int]) -> Job:
    concepts = [service.find_concept(db, project, concept_id) for concept_id in sorted(set(concept_ids))]
    if len(concepts) < 2:
        raise Refusal("Choose at least two different concepts to merge.")
    require_active(service.require_extraction(db, project), concepts)
    return jobs.enqueue(db, "merge", project.id, quick=True, concept_ids=[concept.id for concept in concepts])


def require_active(extraction: Extraction, concepts: Iterable[Concept]) -> None:
    for concept in concepts:
        if concept.retired or concept.extraction_id != extraction.id:
            raise Conflict(f"Concept {concept.number} has been replaced in the meantime. Reload the page.")


def undo(db: Session, project: Project, concept: Concept) -> list[int]:
    """Retires what one split, merge or search made, and brings back what it was made from."""
    if concept.found:
        raise Conflict("Only a concept that was split off, merged or pointed at can be taken back.")
    lock(db, project)
    together = select(Concept).where(Concept.mask_set_id == concept.mask_set_id)
    made = db.scalars(together.execution_options(populate_existing=True)).all()
    require_active(service.require_extraction(db, project), made)
    for one in made:
        one.retired = True
    for source_id in concept.mask_set.sources:
        db.get_one(Concept, source_id).retired = False
    return concept.mask_set.sources


def search(db: Session, project: Project, given: NewSearch) -> Job:
    extraction = service.require_extraction(db, project)
    brushed = {stroke.image_id for stroke in given.strokes}
    if len(brushed) > MAX_BRUSHED:
        raise Refusal(f"Brush in at most {MAX_BRUSHED} photos. Three are usually enough.")
    own = select(func.count()).where(Image.project_id == project.id, Image.id.in_(brushed))
    if db.scalar(own) != len(brushed):
        raise NotFound("This project has no such image.")
    for correction in given.corrections:
        _find_search(db, project, correction.mask_set_id)
        if db.get(Mask, (correction.mask_set_id, correction.image_id)) is None:
            raise NotFound("That search showed no such image.")
    arguments = {"extraction_id": extraction.id, "search": given.model_dump(mode="json")}
    return jobs.enqueue(db, "point", project.id, quick=True, **arguments)


def search_result(db: Session, project: Project, mask_set_id: str) -> SearchOut:
    _find_search(db, project, mask_set_id)
    return SearchOut.model_validate_json(storage.get(mask_set_key(project, mask_set_id, SEARCH_FILE)))


def keep(db: Session, project: Project, mask_set_id: str) -> Job:
    """Turns what a search found into a concept."""
    if _find_search(db, project, mask_set_id).extraction_id != service.require_extraction(db, project).id:
        raise Conflict("New concepts have been extracted since this search. Search again.")
    if not any(search_result(db, project, mask_set_id).found):
        raise Conflict("This search found nothing to keep. Brush over the thing in another photo.")
    return jobs.enqueue(db, "keep", project.id, quick=True, mask_set_id=mask_set_id)


def made_by(db: Session, project: Project, job_id: int) -> Made:
    """Reviewers may not read a job's result in general, but these hold only ids."""
    job = db.get(Job, job_id)
    if job is None or job.project_id != project.id or job.kind not in ("split", "merge", "point", "keep"):
        raise NotFound("This project has no such split, merge or search.")
    if job.result is None:
        raise Conflict("That job has not finished.")
    return Made.model_validate(job.result)


def _find_search(db: Session, project: Project, mask_set_id: str) -> MaskSet:
    own = select(MaskSet).join(Extraction).where(Extraction.project_id == project.id)
    mask_set = db.scalar(own.where(MaskSet.id == mask_set_id, MaskSet.origin == "search"))
    if mask_set is None:
        raise NotFound("This project has no such search.")
    return mask_set


def free_numbers(db: Session, extraction: Extraction, count: int) -> Sequence[int]:
    """Numbers go on from the project's last, so that a script cannot rate a new concept by an old one's."""
    own = select(Concept.number).where(Concept.project_id == extraction.project_id)
    last = db.scalar(own.order_by(Concept.id.desc()).limit(1)) or 0
    taken = set(db.scalars(own.where(Concept.extraction_id == extraction.id)))
    if not taken and last + count > MAX_NUMBER:
        last = 0
    following = [(last + step) % MAX_NUMBER + 1 for step in range(MAX_NUMBER)]
    free = [number for number in following if number not in taken]
    if len(free) < count:
        raise Conflict(f"An extraction can hold {MAX_NUMBER} concepts, retired ones included. Extract again.")
    return free[:count]
