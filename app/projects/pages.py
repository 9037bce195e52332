from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Form, Request, Response, UploadFile

from conceptloop.app.accounts.access import (
    CurrentUser,
    Engineer,
    EngineerProject,
    ReviewerProject,
)
from conceptloop.app.accounts.service import is_engineer, projects_of
from conceptloop.app.errors import Refusal
from conceptloop.app.projects import api, photos, planning, service, trials
from conceptloop.app.projects.limits import upload_limit
from conceptloop.app.projects.overview import covers, overview
from conceptloop.app.projects.requests import Choices, Pause, Start
from conceptloop.app.projects.typed import as_text, parse_choices, parse_images, parse_reading, parse_source
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.web import Db, redirect, render
from conceptloop.images.questions import Reading

router = APIRouter()
Field = Annotated[str, Form()]

router.get("/projects/{project_id}/images/{image_id}/picture")(api.get_picture)
router.get("/projects/{project_id}/images/{image_id}/original")(api.get_original)


async def _typed(request: Request) -> dict[str, str]:
    return {name: text for name, text in (await request.form()).items() if isinstance(text, str)}


async def _typed_choices(request: Request) -> Choices:
    return parse_choices(await _typed(request))


async def _typed_reading(request: Request) -> Reading:
    return parse_reading(await _typed(request))


TypedChoices = Annotated[Choices, Depends(_typed_choices)]
TypedReading = Annotated[Reading, Depends(_typed_reading)]
PauseField = Annotated[Pause, Form()]


@router.get("/")
def home(request: Request, db: Db, user: CurrentUser) -> Response:
    projects = projects_of(db, user)
    if user.role == "reviewer" and len(projects) == 1:
        return redirect(f"/projects/{projects[0].id}")
    return render(
        request, "projects/list.html", cards=[(project, covers(db, project)) for project in projects]
    )


@router.get("/projects/new")
def new_project(request: Request, _: Engineer) -> Response:
    return render(request, "projects/new.html", limit=upload_limit())


@router.post("/projects")
def create_project(
    db: Db,
    user: Engineer,
    choices: TypedChoices,
    name: Field = "",
    images: Field = "",
    images_path: Field = "",
    weights: Field = "",
    weights_path: Field = "",
    start: Annotated[Start, Form()] = "weights",
    pause: PauseField = "in doubt",
) -> Response:
    started = service.create_project(
        db,
        user,
        name,
        parse_images(images, images_path),
        choices,
        weights=parse_source(weights, weights_path),
        start=start,
        pause=pause,
    )
    return redirect(f"/projects/{started.project_id}")


@router.get("/projects/{project_id}")
def show_project(request: Request, db: Db, user: CurrentUser, project: ReviewerProject) -> Response:
    if not is_engineer(db, user, project):
        return redirect(f"/projects/{project.id}/review")
    view = overview(db, project)
    return render(request, "projects/overview.html", project=project, view=view, limit=upload_limit())


@router.post("/projects/{project_id}/imports/{import_id}/plan")
def read_again(
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
    import_id: int,
    reading: TypedReading,
    table: Field = "",
    table_path: Field = "",
    pause: PauseField = "always",
    label: Field = "",
) -> Response:
    planning.read_again(db, user, project, import_id, reading, parse_source(table, table_path), pause, label)
    return redirect(f"/projects/{project.id}")


@router.post("/projects/{project_id}/imports/{import_id}/settings")
def settle_ties(
    db: Db, user: CurrentUser, project: EngineerProject, import_id: int, choices: TypedChoices
) -> Response:
    planning.settle_ties(db, user, project, import_id, choices)
    return redirect(f"/projects/{project.id}")


@router.post("/projects/{project_id}/imports/{import_id}/undo")
def undo_import(db: Db, project: EngineerProject, import_id: int, later: BackgroundTasks) -> Response:
    later.add_task(photos.undo_import(db, project, import_id).free)
    return redirect(f"/projects/{project.id}")


@router.post("/projects/{project_id}/images/{image_id}/label")
def relabel_image(db: Db, project: EngineerProject, image_id: int, label: Field = "") -> Response:
    return redirect(f"/projects/{project.id}/images/{photos.relabel(db, project, image_id, label)}")


@router.post("/projects/{project_id}/images/{image_id}/remove")
def remove_image(db: Db, project: EngineerProject, image_id: int) -> Response:
    photos.remove(db, project, image_id)
    return redirect(f"/projects/{project.id}/images")


@router.get("/projects/{project_id}/settings")
def show_settings(request: Request, db: Db, project: EngineerProject) -> Response:
    typed = as_text(service.present_choices(db, project))
    rated = service.is_rated(db, project)
    return render(
        request, "projects/settings.html", project=project, typed=typed, rated=rated, limit=upload_limit()
    )


@router.post("/projects/{project_id}/settings")
def change_project(
    db: Db, project: EngineerProject, name: Field = "", blind: Annotated[bool, Form()] = False
) -> Response:
    service.rename(db, project, name)
    project.blind = blind
    return redirect(f"/projects/{project.id}")


@router.post("/projects/{project_id}/corrections")
def correct(
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
    choices: TypedChoices,
    weights: Field = "",
    weights_path: Field = "",
    start: Annotated[Start | None, Form()] = None,
    target: Field = "",
    name: Field = "",
    blind: Annotated[bool, Form()] = False,
) -> Response:
    """The page sends the project's name along, so that one that was typed is not lost."""
    if name:
        change_project(db, project, name, blind)
        db.flush()
    given = parse_source(weights, weights_path)
    if start == "weights" and not given:
        raise Refusal("Choose the new weights.", field="weights")
    if start:  # the fields that the new model leaves empty are not stated
        choices = Choices.model_validate(choices.model_dump(exclude_none=True))
    else:
        choices = service.changed(db, project, choices)
    started = service.correct(db, user, project, choices, weights=given, start=start, target=target or None)
    return redirect(f"/projects/{started.project_id}")


@router.post("/projects/{project_id}/fix")
def apply_fix(db: Db, user: CurrentUser, project: EngineerProject) -> Response:
    started = service.correct(db, user, project, service.suggested_fix(db, project))
    return redirect(f"/projects/{started.project_id}")


@router.post("/projects/{project_id}/scoring")
def score_images(db: Db, project: EngineerProject) -> Response:
    service.score_images(db, project)
    return redirect(f"/projects/{project.id}")


@router.get("/projects/{project_id}/delete")
def ask_before_deleting(request: Request, project: EngineerProject) -> Response:
    return render(request, "projects/delete.html", project=project)


@router.post("/projects/{project_id}/delete")
def delete_project(db: Db, project: EngineerProject, later: BackgroundTasks) -> Response:
    later.add_task(service.delete_project(db, project).free)
    return redirect("/")


@router.get("/projects/{project_id}/photos")
def more_photos(request: Request, project: EngineerProject) -> Response:
    return render(request, "projects/photos.html", project=project, limit=upload_limit())


@router.post("/projects/{project_id}/photos")
def add_photos(
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
    images: Field = "",
    images_path: Field = "",
    label: Field = "",
    challenge: Annotated[bool, Form()] = False,
    pause: PauseField = "in doubt",
) -> Response:
    found = parse_images(images, images_path)
    service.add_photos(db, user, project, found, label=label or None, challenge=challenge, pause=pause)
    return redirect(f"/projects/{project.id}")


@router.get("/projects/{project_id}/try")
def show_trial(request: Request, db: Db, project: EngineerProject, trial: int | None = None) -> Response:
    job = trials.find_trial(db, project, trial) if trial else None
    return render(
        request,
        "projects/try.html",
        project=project,
        job=job,
        trial=job and trials.describe_trial(job),
        has_concepts=newest_extraction(db, project) is not None,
        likeliest=lambda chances: sorted(range(len(chances)), key=lambda label: -chances[label])[:5],
    )


@router.post("/projects/{project_id}/try", max_body_size=trials.LARGEST_PHOTO)
def try_image(db: Db, project: EngineerProject, photo: UploadFile) -> Response:
    job = trials.start_trial(db, project, photo.filename or "photo", photo.file.read())
    return redirect(f"/projects/{project.id}/try?trial={job.id}")
