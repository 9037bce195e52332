from fastapi import APIRouter, Request
from fastapi.responses import Response

from conceptloop.app.accounts.access import EngineerProject
from conceptloop.app.demo.service import NAME, PHOTO
from conceptloop.app.errors import NotFound
from conceptloop.app.projects.pictures import png
from conceptloop.app.projects.service import imports_of
from conceptloop.app.review.service import last_extraction, newest_extraction
from conceptloop.app.web import Db, immutable, redirect, render
from conceptloop.synthetic import draw_part

router = APIRouter(prefix="/projects/{project_id}/demo")

_KINDS = {"good": (False, False), "defective": (True, False), "marked": (True, True)}


@router.get("")
def welcome(request: Request, db: Db, project: EngineerProject) -> Response:
    if project.name != NAME:
        return redirect(f"/projects/{project.id}")
    extraction = last_extraction(db, project)
    return render(
        request,
        "demo/welcome.html",
        project=project,
        ready=newest_extraction(db, project) is not None,
        job=extraction.job if extraction else imports_of(db, project)[0].job,
    )


@router.get("/{kind}.png")
def example(project: EngineerProject, kind: str) -> Response:
    """The welcome page shows these before the import has any pictures."""
    if kind not in _KINDS:
        raise NotFound("The demo has no such picture.")
    defective, marked = _KINDS[kind]
    return immutable(
        png(draw_part(7, size=2 * PHOTO, defective=defective, marked=marked).picture), "image/png"
    )
