from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from conceptloop.app.accounts import access
from conceptloop.app.accounts.access import CurrentUser, Engineer, EngineerProject, ReviewerProject
from conceptloop.app.accounts.service import is_engineer, projects_of
from conceptloop.app.database import transaction
from conceptloop.app.errors import Forbidden
from conceptloop.app.jobs.schemas import JobStatus, status_of
from conceptloop.app.projects import photos, pictures, planning, service, trials, uploads
from conceptloop.app.projects.requests import Choices
from conceptloop.app.projects.schemas import (
    Correction,
    ImportOut,
    ModelOut,
    MorePhotos,
    NewProject,
    ProjectChange,
    ProjectOut,
    Relabelled,
    Relabelling,
    Rereading,
    Trial,
    UploadOut,
)
from conceptloop.app.spreadsheet import to_csv
from conceptloop.app.web import Db, download, immutable
from conceptloop.images.entries import Skipped

router = APIRouter(prefix="/api", tags=["Projects"])

_FILE = {"type": "string", "format": "binary"}
_FIELDS = {"images": {"type": "array", "items": _FILE}, "weights": _FILE}
_FORM = {
    "content": {"multipart/form-data": {"schema": {"type": "object", "properties": _FIELDS}}},
    "required": True,
}
_ANY_SIZE = 2**62  # the limit is a setting, so the route applies it


def _uploader(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> int:
    """Not `CurrentUser`, which would hold a transaction for as long as gigabytes take to arrive."""
    with transaction() as db:
        user = access.identify(db, request)
        leads = (is_engineer(db, user, project) for project in projects_of(db, user))
        if user.role == "reviewer" and not any(leads):
            raise Forbidden("Only engineers can do this.")
        uploads.sweep(db)
        return user.id


@router.post("/uploads", status_code=201, max_body_size=_ANY_SIZE, openapi_extra={"requestBody": _FORM})
async def upload(request: Request, user_id: Annotated[int, Depends(_uploader)]) -> UploadOut:
    """`images` are zips, or any number of images and label tables, named by their relative paths."""
    uploads.check_size(int(request.headers.get("content-length", 0)))
    with uploads.receiving(request.headers.get("content-type")) as receiver:
        async for chunk in request.stream():
            await run_in_threadpool(receiver.write, chunk)
        return UploadOut(id=(await run_in_threadpool(receiver.store, user_id)).id)


@router.get("/projects")
def list_projects(db: Db, user: CurrentUser) -> list[ProjectOut]:
    return [ProjectOut.model_validate(project) for project in projects_of(db, user)]


@router.post("/projects", status_code=202)
def create_project(db: Db, user: Engineer, new: NewProject) -> ImportOut:
    """Imports images and model, and then extracts concepts, unless the report offers better settings."""
    weights = new.weights.source() if new.weights else None
    started = service.create_project(
        db,
        user,
        new.name,
        new.images.source(),
        new.settings,
        weights=weights,
        start=new.start,
        epochs=new.epochs,
        reading=new.reading,
        table=new.table_source,
        pause=new.pause,
    )
    return ImportOut.model_validate(started)


@router.get("/projects/{project_id}")
def get_project(project: ReviewerProject) -> ProjectOut:
    return ProjectOut.model_validate(project)


@router.patch("/projects/{project_id}")
def change_project(db: Db, project: EngineerProject, change: ProjectChange) -> ProjectOut:
    if change.name is not None:
        service.rename(db, project, change.name)
    if change.blind is not None:
        project.blind = change.blind
    return ProjectOut.model_validate(project)


@router.delete("/projects/{project_id}", status_code=204)
def delete_project(db: Db, project: EngineerProject, later: BackgroundTasks) -> None:
    """With its images, models, ratings and runs. This cannot be undone."""
    later.add_task(service.delete_project(db, project).free)


@router.get("/projects/{project_id}/model")
def get_model(project: EngineerProject) -> ModelOut:
    """The imported model, with its preprocessing."""
    return ModelOut.model_validate(project.teacher).model_copy(update={"score": project.score})


@router.get("/projects/{project_id}/imports")
def list_imports(db: Db, project: EngineerProject) -> list[ImportOut]:
    """With their reports, newest first."""
    return [ImportOut.model_validate(each) for each in service.imports_of(db, project)]


@router.post("/projects/{project_id}/imports/{import_id}/plan", status_code=202)
def read_again(
    db: Db, user: CurrentUser, project: EngineerProject, import_id: int, how: Rereading
) -> ImportOut:
    """Replaces an import that waits or has failed with one that reads the same files as given here."""
    return ImportOut.model_validate(
        planning.read_again(db, user, project, import_id, how.reading, how.table_source, how.pause, how.label)
    )


@router.post("/projects/{project_id}/imports/{import_id}/settings", status_code=202)
def settle_ties(
    db: Db, user: CurrentUser, project: EngineerProject, import_id: int, settings: Choices
) -> ImportOut:
    """Replaces an import that has failed with one that also has these settings, as its `ties` ask."""
    return ImportOut.model_validate(planning.settle_ties(db, user, project, import_id, settings))


@router.delete("/projects/{project_id}/imports/{import_id}", status_code=204)
def undo_import(db: Db, project: EngineerProject, import_id: int, later: BackgroundTasks) -> None:
    """Takes out the photos that it added or, if it did not finish, drops it. Earlier runs do not change."""
    later.add_task(photos.undo_import(db, project, import_id).free)


@router.get("/projects/{project_id}/imports/{import_id}/skipped")
def list_skipped(db: Db, project: EngineerProject, import_id: int) -> list[Skipped]:
    return service.find_import(db, project, import_id).skipped


@router.get("/projects/{project_id}/imports/{import_id}/skipped.csv", response_class=Response)
def download_skipped(db: Db, project: EngineerProject, import_id: int) -> Response:
    rows = (
        (each.file, each.kind, each.reason) for each in service.find_import(db, project, import_id).skipped
    )
    return download(to_csv(("file", "kind", "reason"), rows), "skipped.csv", "text/csv")


@router.post("/projects/{project_id}/corrections", status_code=202)
def correct(db: Db, user: CurrentUser, project: EngineerProject, correction: Correction) -> ImportOut:
    """Imports the stored files again. If concepts have been rated, the result is a new project."""
    weights = correction.weights.source() if correction.weights else None
    started = service.correct(
        db,
        user,
        project,
        correction.settings,
        weights=weights,
        start=correction.start,
        target=correction.target,
    )
    return ImportOut.model_validate(started)


@router.post("/projects/{project_id}/fix", status_code=202)
def apply_fix(db: Db, user: CurrentUser, project: EngineerProject) -> ImportOut:
    """Corrects the settings to those that the import's report offers."""
    return ImportOut.model_validate(service.correct(db, user, project, service.suggested_fix(db, project)))


@router.post("/projects/{project_id}/photos", status_code=202)
def add_photos(db: Db, user: CurrentUser, project: EngineerProject, more: MorePhotos) -> ImportOut:
    """They join the next run. Earlier runs keep the images that they had."""
    started = service.add_photos(
        db,
        user,
        project,
        more.images.source(),
        label=more.label,
        challenge=more.challenge,
        reading=more.reading,
        table=more.table_source,
        pause=more.pause,
    )
    return ImportOut.model_validate(started)


@router.put("/projects/{project_id}/images/{image_id}/label")
def relabel_image(db: Db, project: EngineerProject, image_id: int, change: Relabelling) -> Relabelled:
    """From the next run on."""
    return Relabelled(id=photos.relabel(db, project, image_id, change.label))


@router.delete("/projects/{project_id}/images/{image_id}", status_code=204)
def remove_image(db: Db, project: EngineerProject, image_id: int) -> None:
    """From the next run on. Its pixels stay in the storage, for the earlier runs."""
    photos.remove(db, project, image_id)


@router.post("/projects/{project_id}/scoring", status_code=202)
def score_images(db: Db, project: EngineerProject) -> JobStatus:
    """Has the imported model predict the images that the import's sample left out."""
    return status_of(db, service.score_images(db, project), engineer=True)


@router.get("/projects/{project_id}/images/{image_id}/picture", response_class=Response)
def get_picture(db: Db, project: ReviewerProject, image_id: int) -> Response:
    """What the model sees, as a PNG."""
    image = service.find_image(db, project, image_id)
    return immutable(pictures.png(pictures.picture(project, image)), "image/png")


@router.get("/projects/{project_id}/images/{image_id}/original", response_class=Response)
def get_original(db: Db, project: ReviewerProject, image_id: int) -> Response:
    """The same view at the photo's own resolution, as a JPEG."""
    image = service.find_image(db, project, image_id)
    return immutable(pictures.sharp_view(project, pictures.original(image)), "image/jpeg")


@router.post("/projects/{project_id}/trials", status_code=202, max_body_size=trials.LARGEST_PHOTO)
def try_image(db: Db, project: EngineerProject, photo: UploadFile) -> Trial:
    """The teacher's and the best student's predictions for a new photo, and its concepts."""
    return trials.describe_trial(
        trials.start_trial(db, project, photo.filename or "photo", photo.file.read())
    )


@router.get("/projects/{project_id}/trials/{trial_id}")
def get_trial(db: Db, project: EngineerProject, trial_id: int) -> Trial:
    return trials.describe_trial(trials.find_trial(db, project, trial_id))


@router.get("/projects/{project_id}/trials/{trial_id}/files/{name}", response_class=Response)
def get_trial_file(db: Db, project: EngineerProject, trial_id: int, name: str) -> Response:
    content = trials.trial_file(project, trials.find_trial(db, project, trial_id), name)
    return immutable(content, "image/png" if name.endswith(".png") else "image/jpeg")
