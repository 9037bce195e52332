from fastapi import APIRouter
from fastapi.responses import Response

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.conditions import service
from conceptloop.app.conditions.missing import Missing, missing_photos
from conceptloop.app.conditions.schemas import NewPool, PoolLabel, PoolOut
from conceptloop.app.projects.pictures import sharp_view
from conceptloop.app.projects.schemas import ImportOut
from conceptloop.app.review.service import find_concept, require_extraction
from conceptloop.app.web import Db, immutable

router = APIRouter(prefix="/api", tags=["Conditions"])


@router.get("/projects/{project_id}/missing-photos")
def list_missing_photos(db: Db, project: EngineerProject) -> list[Missing]:
    """The photos that a repair of the flagged columns and groups lacks."""
    return missing_photos(db, require_extraction(db, project))


@router.post("/projects/{project_id}/concepts/{concept_id}/pools", status_code=202)
def start_pool(db: Db, user: CurrentUser, project: EngineerProject, concept_id: int, new: NewPool) -> PoolOut:
    """Ranks unlabelled photos by how likely they are to be the ones that a column or group lacks."""
    pool = service.start_pool(db, user, project, find_concept(db, project, concept_id), new.images.source())
    return service.describe(db, user, project, pool)


@router.get("/projects/{project_id}/pools/{pool_id}")
def get_pool(db: Db, user: CurrentUser, project: ReviewerProject, pool_id: int) -> PoolOut:
    """What is still missing, and the photos to label next."""
    return service.describe(db, user, project, service.find_pool(db, project, pool_id))


@router.get("/projects/{project_id}/pools/{pool_id}/photos/{photo_id}/picture", response_class=Response)
def get_pool_picture(db: Db, project: ReviewerProject, pool_id: int, photo_id: int) -> Response:
    """The part of the photo that the model sees, as a JPEG."""
    photo = service.find_photo(db, service.find_pool(db, project, pool_id), photo_id)
    return immutable(sharp_view(project, service.original(photo)), "image/jpeg")


@router.post("/projects/{project_id}/pools/{pool_id}/photos/{photo_id}/label")
def label_pool_photo(
    db: Db, user: CurrentUser, project: ReviewerProject, pool_id: int, photo_id: int, given: PoolLabel
) -> PoolOut:
    """Labels a photo, or changes your own label for it."""
    pool = service.find_pool(db, project, pool_id)
    service.label_photo(db, user, project, pool, photo_id, given)
    return service.describe(db, user, project, pool)


@router.post("/projects/{project_id}/pools/{pool_id}/add", status_code=202)
def add_pool_photos(db: Db, user: CurrentUser, project: EngineerProject, pool_id: int) -> ImportOut:
    """Adds the labelled photos to the project, like any other photos."""
    return ImportOut.model_validate(
        service.add_labelled(db, user, project, service.find_pool(db, project, pool_id))
    )
