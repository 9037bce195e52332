from fastapi import APIRouter, Request
from fastapi.responses import Response

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.demo.service import BACKGROUND, NAME, PHOTO, ensure_demo
from conceptloop.app.errors import Forbidden, NotFound
from conceptloop.app.projects.pictures import png
from conceptloop.app.projects.service import imports_of
from conceptloop.app.review.service import last_extraction, newest_extraction
from conceptloop.app.web import Db, immutable, redirect, render
from conceptloop.synthetic import MAT, WOOD, draw_part

router = APIRouter(prefix="/projects/{project_id}/demo")

_KINDS = {  # whether it is defective and marked, and its bench
    "good": (False, False, None),
    "defective": (True, False, None),
    "marked": (True, True, None),
    "good-on-mat": (False, False, MAT),
    "defective-on-wood": (True, False, WOOD),
    "defective-on-mat": (True, False, MAT),
}


@router.get("")
def welcome(request: Request, db: Db, project: EngineerProject) -> Response:
    if project.name not in (NAME, BACKGROUND):
        return redirect(f"/projects/{project.id}")
    extraction = last_extraction(db, project)
    return render(
        request,
        "demo/welcome.html",
        project=project,
        background=project.name == BACKGROUND,
        ready=newest_extraction(db, project) is not None,
        job=extraction.job if extraction else imports_of(db, project)[0].job,
    )


@router.post("/other")
def open_other(db: Db, project: EngineerProject, user: CurrentUser) -> Response:
    """Makes the other demo only now, so that it does not hold up the first."""
    if project.name not in (NAME, BACKGROUND):
        raise NotFound("This project is not a demo.")
    if not user.is_administrator:
        raise Forbidden("Only an administrator can add a demo project.")
    db.commit()  # drawing takes seconds, and has transactions of its own
    return redirect(f"/projects/{ensure_demo(BACKGROUND if project.name == NAME else NAME)}/demo")


@router.get("/{kind}.png")
def example(project: EngineerProject, kind: str) -> Response:
    """The welcome page shows these before the import has any pictures."""
    if kind not in _KINDS:
        raise NotFound("The demo has no such picture.")
    defective, marked, bench = _KINDS[kind]
    part = draw_part(7, size=2 * PHOTO, defective=defective, marked=marked, bench=bench)
    return immutable(png(part.picture), "image/png")
