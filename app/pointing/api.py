from typing import Annotated

from fastapi import APIRouter, Query

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.pointing import schemas, service
from conceptloop.app.review.api import CurrentViewer
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.schemas import Natural, Started
from conceptloop.app.web import Db

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Pointing"])


@router.get("/point/photos")
def list_photos_to_point_in(
    db: Db,
    project: ReviewerProject,
    label: Annotated[Natural, Query()],
    after: Annotated[Natural, Query()] = 0,
) -> schemas.Photos:
    """Training images of one class. Nothing is learned from held-out ones."""
    return service.photos(db, project, label, after)


@router.post("/searches", status_code=202)
def start_search(db: Db, viewer: CurrentViewer, wanted: schemas.NewSearch) -> Started:
    """Looks in other images for what the strokes show."""
    return Started(job_id=service.search(db, viewer, wanted).id)


@router.get("/searches/{mask_set_id}")
def get_search(db: Db, project: ReviewerProject, mask_set_id: str) -> schemas.SearchOut:
    return service.search_result(db, project, mask_set_id)


@router.post("/searches/{mask_set_id}/concept", status_code=202)
def keep_search(
    db: Db, viewer: CurrentViewer, mask_set_id: str, wanted: schemas.Keeping | None = None
) -> Started:
    """Makes a concept of what was found or, for a subject, of everything else."""
    return Started(job_id=service.keep(db, viewer, mask_set_id, wanted or schemas.Keeping()).id)


@router.post("/brought", status_code=202)
def bring_masks(db: Db, project: EngineerProject, user: CurrentUser, wanted: schemas.NewMasks) -> Started:
    """Makes a concept of your masks or boxes, for some images or all. If one fits no image, the job fails."""
    return Started(job_id=service.bring(db, Viewer.of(db, user, project), wanted).id)


@router.get("/brought/{job_id}")
def get_brought(db: Db, project: EngineerProject, job_id: int) -> schemas.Brought:
    return service.brought(service.bringing(db, project, job_id))
