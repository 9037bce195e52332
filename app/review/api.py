from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse

from conceptloop.app import storage
from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.projects.service import find_image
from conceptloop.app.review import concepts, gallery, ratings, schemas, service, shaping
from conceptloop.app.review.agreement import agreement
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.records import Concept
from conceptloop.app.web import Db, immutable

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Review"])
_PNG: dict = {"response_class": Response, "responses": {200: {"content": {"image/png": {}}}}}
_ASKS: dict = {"responses": {409: {"model": schemas.Asked}}}


def _concept(db: Db, project: ReviewerProject, concept_id: int) -> Concept:
    return service.find_concept(db, project, concept_id)


def _viewer(db: Db, project: ReviewerProject, user: CurrentUser) -> Viewer:
    return Viewer.of(db, user, project)


OwnConcept = Annotated[Concept, Depends(_concept)]
CurrentViewer = Annotated[Viewer, Depends(_viewer)]


def _asking(attempt: Callable[[], Any]) -> Any:
    try:
        return attempt()
    except shaping.Question as question:
        return JSONResponse(question.asked.model_dump(), 409)


@router.post("/extractions", status_code=202)
def start_extraction(
    db: Db, project: EngineerProject, wanted: schemas.NewExtraction
) -> schemas.ExtractionOut:
    model = service.find_model(db, project, wanted.model_id) if wanted.model_id else None
    started = service.start_extraction(db, project, model, wanted.count, general=wanted.general)
    return concepts.describe_extraction(started)


@router.get("/extractions")
def list_extractions(db: Db, project: EngineerProject) -> list[schemas.ExtractionOut]:
    """Those whose concepts are ready. The one under review comes first."""
    return [concepts.describe_extraction(each) for each in service.ready_extractions(db, project)]


@router.post("/extractions/{extraction_id}/reopen")
def reopen_extraction(db: Db, project: EngineerProject, extraction_id: int) -> schemas.ExtractionOut:
    """Puts its model, concepts and answers under review again. Every other flag stays in force."""
    extraction = service.find_extraction(db, project, extraction_id)
    return concepts.describe_extraction(service.reopen(db, project, extraction))


@router.get("/review")
def get_review(db: Db, viewer: CurrentViewer) -> schemas.ReviewOut:
    """The concepts in the order shown. In a blind review `revealed` is null until you have answered."""
    return concepts.review(db, viewer)


@router.get("/review/standing")
def get_standing(db: Db, project: ReviewerProject, user: CurrentUser) -> schemas.Standing:
    return concepts.standing(db, project, user)


@router.post("/concepts/{concept_id}/ratings")
def rate_concept(
    db: Db, project: ReviewerProject, concept: OwnConcept, user: CurrentUser, given: schemas.NewRating
) -> schemas.Saved:
    """Your newest rating counts. Sending the same one again changes nothing.

    A rating that could not count, since its concept has been replaced or you have sent a newer one, gets 409.
    """
    return ratings.rate(db, project, concept, user, given)


@router.post("/concepts/{concept_id}/settlement")
def settle_concept(
    db: Db, project: EngineerProject, concept: OwnConcept, user: CurrentUser, given: schemas.NewSettlement
) -> schemas.Saved:
    """Overrules the median. Settle an earlier round's flag as "fine" to lift it."""
    return ratings.settle(db, project, concept, user, given)


@router.get("/agreement")
def get_agreement(db: Db, project: EngineerProject) -> schemas.AgreementOut:
    return agreement(db, service.require_extraction(db, project))


@router.get("/concepts/{concept_id}/changes/{name}", **_PNG)
def get_edited_picture(db: Db, viewer: CurrentViewer, concept: OwnConcept, name: str) -> Response:
    return immutable(storage.get(concepts.change_key(db, viewer, concept, name)), "image/png")


@router.post("/concepts/{concept_id}/split", status_code=202)
def split_concept(db: Db, project: ReviewerProject, concept: OwnConcept) -> schemas.Started:
    return schemas.Started(job_id=shaping.split(db, project, concept).id)


@router.post("/merges", status_code=202, **_ASKS)
def merge_concepts(db: Db, viewer: CurrentViewer, wanted: schemas.NewMerge) -> schemas.Started:
    """Asks which answers to keep, if the concepts were answered differently."""
    return _asking(lambda: schemas.Started(job_id=shaping.merge(db, viewer, wanted).id))


@router.post("/concepts/{concept_id}/undo", **_ASKS)
def take_back_concept(
    db: Db, viewer: CurrentViewer, concept: OwnConcept, given: schemas.Confirmation | None = None
) -> schemas.Restored:
    """Takes back the split, merge or pointing that made this concept. Asks first, if it has been answered."""
    seen = given.seen if given else None
    return _asking(lambda: schemas.Restored(concept_ids=shaping.undo(db, viewer, concept, seen)))


@router.post("/concepts/{concept_id}/restore", **_ASKS)
def bring_back_concept(
    db: Db, viewer: CurrentViewer, concept: OwnConcept, given: schemas.Confirmation | None = None
) -> schemas.Restored:
    """Brings back what was taken back, with its answers. Asks first, if those would replace others."""
    seen = given.seen if given else None
    return _asking(lambda: schemas.Restored(concept_ids=shaping.restore(db, viewer, concept, seen)))


@router.get("/made/{job_id}")
def get_made(db: Db, project: ReviewerProject, job_id: int) -> schemas.Made:
    """What a finished split, merge, search or keeping of a search made."""
    return shaping.made_by(db, project, job_id)


@router.get("/images")
def list_images(
    db: Db, project: ReviewerProject, wanted: Annotated[schemas.ImageFilter, Query()]
) -> schemas.ImagePage:
    return gallery.list_images(db, project, wanted)


@router.get("/images/{image_id}")
def get_image(db: Db, viewer: CurrentViewer, image_id: int) -> schemas.ImageDetail:
    return gallery.image_detail(db, viewer, find_image(db, viewer.project, image_id))


@router.post("/images/{image_id}/masks", status_code=202)
def mask_image(db: Db, project: ReviewerProject, image_id: int) -> schemas.Started:
    return schemas.Started(job_id=gallery.mask_image(db, project, find_image(db, project, image_id)).id)


@router.post("/masks", status_code=202)
def mask_all_images(db: Db, project: ReviewerProject) -> schemas.Started:
    """Makes the masks that are still missing."""
    return schemas.Started(job_id=gallery.mask_all(db, service.require_extraction(db, project)).id)


@router.get("/masks/{mask_set_id}/{image_id}", **_PNG)
def get_mask(db: Db, project: ReviewerProject, mask_set_id: str, image_id: int) -> Response:
    return immutable(gallery.mask(db, project, mask_set_id, image_id), "image/png")
