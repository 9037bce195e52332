"""The image view: a project's photos, and the concepts in each."""

import io

from PIL import Image as Picture
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.conditions import columns
from conceptloop.app.errors import NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review import service
from conceptloop.app.review.concepts import Viewer, arrange, masks_address, visible_names
from conceptloop.app.review.records import Concept, Extraction, Mask, mask_key
from conceptloop.app.review.schemas import ImageDetail, ImageFilter, ImageOut, ImagePage, Region

PAGE = 48


def list_images(db: Session, project: Project, wanted: ImageFilter, limit: int = PAGE) -> ImagePage:
    """Pages go by id, not by offset, so that the last costs no more than the first."""
    query, unsearched = select(Image).where(Image.of(project.id)), 0
    if wanted.concept_id is None:
        query = query.where(Image.id > wanted.after).order_by(Image.id)
    else:
        concept = service.find_concept(db, project, wanted.concept_id)
        if not concept.has_mask:
            raise Refusal("Every photo has some level of a condition, so there is nothing to filter by.")
        in_set = Mask.mask_set_id == concept.mask_set_id
        shows = Mask.present.bitwise_and(1 << concept.value) != 0
        query = query.join(Mask).where(in_set, shows, Mask.image_id > wanted.after).order_by(Mask.image_id)
        searched = select(func.count()).select_from(Mask).join(Image).where(in_set, Image.of(project.id))
        unsearched = project.image_count - db.execute(searched).scalar_one()
    if wanted.label is not None:
        query = query.where(Image.label == wanted.label)
    if wanted.column and wanted.value:
        query = query.where(columns.matching(wanted.column, wanted.value))
    if wanted.mistakes:
        query = query.where(Image.predicted != Image.label)
    images = db.scalars(query.limit(limit + 1)).all()
    return ImagePage(
        images=[ImageOut.model_validate(image, from_attributes=True) for image in images[:limit]],
        next=images[limit - 1].id if len(images) > limit else None,
        unsearched=unsearched,
    )


def current_concepts(db: Session, project: Project) -> list[Concept]:
    """Those that have a place in the picture."""
    extraction = service.newest_extraction(db, project)
    concepts = service.active_concepts(db, extraction) if extraction else []
    return [concept for concept in concepts if concept.has_mask]


def concept_choices(db: Session, viewer: Viewer) -> dict[int, str]:
    """The names to filter by, in the order of the review."""
    shown, folded = arrange(current_concepts(db, viewer.project))
    return visible_names(db, viewer, shown + folded)


def region(concept: Concept, name: str, image_id: int) -> Region:
    mask = f"{masks_address(concept.project_id, concept.mask_set_id)}/{image_id}"
    return Region(concept_id=concept.id, name=name, mask=mask, value=concept.value)


def image_detail(db: Session, viewer: Viewer, image: Image) -> ImageDetail:
    concepts = sorted(current_concepts(db, viewer.project), key=lambda c: c.finding.on_top)
    mask_sets = {concept.mask_set_id for concept in concepts}
    regions = None
    if all(db.get(Mask, (mask_set_id, image.id)) for mask_set_id in mask_sets):
        areas = {
            mask_set_id: Picture.open(io.BytesIO(mask(db, viewer.project, mask_set_id, image.id))).histogram()
            for mask_set_id in mask_sets
        }
        names = visible_names(db, viewer, concepts)
        regions = [region(c, names[c.id], image.id) for c in concepts if areas[c.mask_set_id][c.value]]
    return ImageDetail(**dict(ImageOut.model_validate(image, from_attributes=True)), regions=regions)


def mask(db: Session, project: Project, mask_set_id: str, image_id: int) -> bytes:
    of_project = select(Mask.image_id).join(Image).where(Image.project_id == project.id)
    if db.scalar(of_project.where(Mask.mask_set_id == mask_set_id, Mask.image_id == image_id)) is None:
        raise NotFound("This project has no such mask.")
    return storage.get(mask_key(project, mask_set_id, image_id))


def mask_image(db: Session, project: Project, image: Image) -> Job:
    extraction = service.require_extraction(db, project)
    return jobs.enqueue(db, "masks", project.id, quick=True, extraction_id=extraction.id, image_id=image.id)


def mask_all(db: Session, extraction: Extraction) -> Job:
    """A job that has not started yet will do for this request too."""
    waiting = select(Job).where(
        Job.project_id == extraction.project_id, Job.kind == "masks", Job.state == "queued"
    )
    arguments = {"extraction_id": extraction.id, "image_id": None}
    same = next((job for job in db.scalars(waiting) if job.arguments == arguments), None)
    return same or jobs.enqueue(db, "masks", extraction.project_id, quick=False, **arguments)
