"""Starts the jobs that search for a thing and make a concept of it."""

from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.errors import Conflict, Forbidden, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.pointing.schemas import (
    MAX_BRUSHED,
    Brought,
    Keeping,
    NewMasks,
    NewSearch,
    Photos,
    SearchOut,
)
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.projects.service import check_host_access, claim
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.records import Extraction, Mask, MaskSet, mask_set_key
from conceptloop.app.review.service import lock_review, require_extraction
from conceptloop.app.review.shaping import enqueue_once

SEARCH_FILE = "search.json"
HELD_OUT = "Held-out photos are kept for checking a repair, so nothing is learned from them."
_OFFERED = 12


def photos(db: Session, project: Project, label: int, after: int) -> Photos:
    """Training photos to point in."""
    wanted = Image.of(project.id), Image.label == label, Image.split == "train", Image.id > after
    ids = db.scalars(select(Image.id).where(*wanted).order_by(Image.id).limit(_OFFERED + 1)).all()
    return Photos(ids=list(ids[:_OFFERED]), next=ids[_OFFERED - 1] if len(ids) > _OFFERED else 0)


def search(db: Session, viewer: Viewer, given: NewSearch) -> Job:
    project = viewer.project
    extraction = lock_review(db, project)
    if given.general and not (viewer.engineer or extraction.general):
        raise Forbidden("Only an engineer can have the general-purpose network downloaded.")
    brushed = {stroke.image_id for stroke in given.strokes}
    if len(brushed) > MAX_BRUSHED:
        raise Refusal(f"Brush in at most {MAX_BRUSHED} photos. A few are usually enough.")
    splits = db.scalars(
        select(Image.split).where(Image.project_id == project.id, Image.id.in_(brushed))
    ).all()
    if len(splits) != len(brushed):
        raise NotFound("This project has no such image.")
    if "train" not in splits:
        raise Refusal(f"{HELD_OUT} Point in a training photo.")
    for correction in given.corrections:
        _find_search(db, project, correction.mask_set_id)
        if db.get(Mask, (correction.mask_set_id, correction.image_id)) is None:
            raise NotFound("That search showed no such image.")
    return enqueue_once(
        db, project, "point", extraction_id=extraction.id, search=given.model_dump(mode="json")
    )


def search_result(db: Session, project: Project, mask_set_id: str) -> SearchOut:
    _find_search(db, project, mask_set_id)
    return SearchOut.model_validate_json(storage.get(mask_set_key(project, mask_set_id, SEARCH_FILE)))


def keep(db: Session, viewer: Viewer, mask_set_id: str, given: Keeping) -> Job:
    """Turns what a search found into a concept."""
    project = viewer.project
    if lock_review(db, project).id != _find_search(db, project, mask_set_id).extraction_id:
        raise Conflict("New concepts have been extracted since this search. Search again.")
    if not any(search_result(db, project, mask_set_id).found):
        raise Conflict("This search found nothing to keep. Show the thing in another photo.")
    return enqueue_once(db, project, "keep", mask_set_id=mask_set_id, **_naming(viewer, given))


def bring(db: Session, viewer: Viewer, given: NewMasks) -> Job:
    """Makes a concept of the user's masks or boxes."""
    project, source = viewer.project, given.files.source()
    extraction = require_extraction(db, project)
    check_host_access(viewer.user, None, source)
    claim(db, viewer.user, project, source)
    return jobs.enqueue(
        *(db, "bring", project.id),
        extraction_id=extraction.id,
        source=asdict(source),
        outside=given.outside,
        category=given.category,
        general=given.general or extraction.general,
        **_naming(viewer, given),
    )


def bringing(db: Session, project: Project, job_id: int) -> Job:
    job = db.get(Job, job_id)
    if job is None or (job.project_id, job.kind) != (project.id, "bring"):
        raise NotFound("No masks were brought to this project by that job.")
    return job


def brought(job: Job) -> Brought:
    if job.result is None:
        raise Conflict("That job has not finished.")
    return Brought.model_validate(job.result)


def _naming(viewer: Viewer, given: Keeping) -> dict:
    return {"name": given.name.strip(), "flagged_by": viewer.user.id if given.flag else None}


def _find_search(db: Session, project: Project, mask_set_id: str) -> MaskSet:
    of_project = select(MaskSet).join(Extraction).where(Extraction.project_id == project.id)
    mask_set = db.scalar(of_project.where(MaskSet.id == mask_set_id, MaskSet.origin == "search"))
    if mask_set is None:
        raise NotFound("This project has no such search.")
    return mask_set
