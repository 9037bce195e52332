from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from conceptloop.app import storage
from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.projects.service import find_image
from conceptloop.app.review import concepts, gallery, schemas, service, shaping
from conceptloop.app.review.agreement import agreement
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.records import Concept
from conceptloop.app.web import Db, immutable

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Review"])
_PNG: dict = {"response_class": Response, "responses": {200: {"content": {"image/png": {}}}}}


def _concept(db: Db, project: ReviewerProject, concept_id: int) -> Concept:
    return service.find_concept(db, project, concept_id)


OwnConcept = Annotated[Concept, Depends(_concept)]


@router.post("/extractions", status_code=202)
def start_extraction(
    db: Db, project: EngineerProject, wanted: schemas.NewExtraction
) -> schemas.ExtractionOut:
    model = service.find_model(db, project, wanted.model_id) if wanted.model_id else None
    return concepts.describe_extraction(service.start_extraction(db, project, model, wanted.count))


@router.get("/review")
def get_review(db: Db, project: ReviewerProject, user: CurrentUser) -> schemas.ReviewOut:
    """The concepts in the order shown. In a blind review `revealed` is null until you have answered."""
    return concepts.review(db, Viewer.of(db, user, project))


@router.post("/concepts/{concept_id}/ratings")
def rate_concept(db: Db, concept: OwnConcept, user: CurrentUser, given: schemas.NewRating) -> schemas.Saved:
    """Your newest rating counts. Sending the same one again changes nothing."""
    return schemas.Saved.model_validate(service.rate(db, concept, user, given), from_attributes=True)


@router.post("/concepts/{concept_id}/settlement")
def settle_concept(
    db: Db, _: EngineerProject, concept: OwnConcept, user: CurrentUser, given: schemas.NewSettlement
) -> schemas.Saved:
    """Overrules the median. Settle an earlier round's flag as "fine" to lift it."""
    return schemas.Saved.model_validate(service.settle(db, concept, user, given), from_attributes=True)


@router.get("/agreement")
def get_agreement(db: Db, project: EngineerProject) -> schemas.AgreementOut:
    return agreement(db, service.require_extraction(db, project))


@router.get("/concepts/{concept_id}/changes/{name}", **_PNG)
def get_edited_picture(
    db: Db, project: ReviewerProject, concept: OwnConcept, user: CurrentUser, name: str
) -> Response:
    key = concepts.change_key(db, Viewer.of(db, user, project), concept, name)
    return immutable(storage.get(key), "image/png")


@router.post("/concepts/{concept_id}/split", status_code=202)
def split_concept(db: Db, project: ReviewerProject, concept: OwnConcept) -> schemas.Started:
    return schemas.Started(job_id=shaping.split(db, project, concept).id)


@router.post("/merges", status_code=202)
def merge_concepts(db: Db, project: ReviewerProject, wanted: schemas.NewMerge) -> schemas.Started:
    return schemas.Started(job_id=shaping.merge(db, project, wanted.concept_ids).id)


@router.post("/concepts/{concept_id}/undo")
def take_back_concept(db: Db, project: ReviewerProject, concept: OwnConcept) -> schemas.Restored:
    """Takes back the split, merge or pointing that made this concept."""
    return schemas.Restored(concept_ids=shaping.undo(db, project, concept))


@router.post("/searches", status_code=202)
def start_search(db: Db, project: ReviewerProject, wanted: schemas.NewSearch) -> schemas.Started:
    """Point at it: looks for what the strokes cover in other images."""
    return schemas.Started(job_id=shaping.search(db, project, wanted).id)


@router.get("/searches/{mask_set_id}")
def get_search(db: Db, project: ReviewerProject, mask_set_id: str) -> schemas.SearchOut:
    return shaping.search_result(db, project, mask_set_id)


@router.post("/searches/{mask_set_id}/concept", status_code=202)
def keep_search(db: Db, project: ReviewerProject, mask_set_id: str) -> schemas.Started:
    return schemas.Started(job_id=shaping.keep(db, project, mask_set_id).id)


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
def get_image(db: Db, project: ReviewerProject, user: CurrentUser, image_id: int) -> schemas.ImageDetail:
    return gallery.image_detail(db, Viewer.of(db, user, project), find_image(db, project, image_id))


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
