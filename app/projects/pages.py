from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Form, Request, Response, UploadFile

from conceptloop.app.accounts.access import (
    CurrentUser,
    Engineer,
    EngineerProject,
    ReviewerProject,
    is_engineer,
)
from conceptloop.app.accounts.service import projects_of
from conceptloop.app.errors import Refusal
from conceptloop.app.projects import api, service, trials
from conceptloop.app.projects.limits import upload_limit
from conceptloop.app.projects.overview import covers, overview
from conceptloop.app.projects.requests import Choices, Source, Start
from conceptloop.app.projects.typed import as_text, parse_choices
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.web import Db, redirect, render

router = APIRouter()
Field = Annotated[str, Form()]

router.get("/projects/{project_id}/images/{image_id}/picture")(api.get_picture)
router.get("/projects/{project_id}/images/{image_id}/original")(api.get_original)


async def _typed_choices(request: Request) -> Choices:
    return parse_choices(
        {name: text for name, text in (await request.form()).items() if isinstance(text, str)}
    )


TypedChoices = Annotated[Choices, Depends(_typed_choices)]


def _source(upload: str, path: str) -> Source | None:
    if upload:
        return Source(upload=upload)
    return Source(path=path.strip()) if path.strip() else None


def _images(upload: str, path: str) -> Source:
    source = _source(upload, path)
    if source is None:
        raise Refusal("Choose the images: a folder or a zip.")
    return source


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
) -> Response:
    started = service.create_project(
        db,
        user,
        name,
        _images(images, images_path),
        choices,
        weights=_source(weights, weights_path),
        start=start,
    )
    return redirect(f"/projects/{started.project_id}")


@router.get("/projects/{project_id}")
def show_project(request: Request, db: Db, user: CurrentUser, project: ReviewerProject) -> Response:
    if not is_engineer(db, user, project):
        return redirect(f"/projects/{project.id}/review")
    return render(request, "projects/overview.html", project=project, view=overview(db, project))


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
) -> Response:
    started = service.correct(db, user, project, choices, weights=_source(weights, weights_path))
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
) -> Response:
    service.add_photos(db, user, project, _images(images, images_path), label=label or None)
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
