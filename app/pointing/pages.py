from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.errors import Refusal
from conceptloop.app.pointing import service
from conceptloop.app.pointing.schemas import NewMasks
from conceptloop.app.projects.limits import upload_limit
from conceptloop.app.projects.schemas import Files
from conceptloop.app.projects.service import find_image
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.pages import draft_owner
from conceptloop.app.review.schemas import MAX_NAME, Words
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/projects/{project_id}")
Flag = Annotated[bool, Form()]
Field = Annotated[Words, Form()]


@router.get("/point")
def point_page(
    request: Request,
    db: Db,
    project: ReviewerProject,
    user: CurrentUser,
    subject: bool = False,
    image_id: int | None = None,
) -> Response:
    held_out = image_id is not None and find_image(db, project, image_id).split != "train"
    return render(
        request,
        "pointing/point.html",
        project=project,
        extraction=newest_extraction(db, project),
        owner=draft_owner(project, user),
        subject=subject,
        image_id=None if held_out else image_id,
        notice=service.HELD_OUT if held_out else "",
    )


@router.get("/brought")
def bring_page(request: Request, db: Db, project: EngineerProject, job: int | None = None) -> Response:
    bringing = service.bringing(db, project, job) if job else None
    return render(
        request,
        "pointing/bring.html",
        project=project,
        extraction=newest_extraction(db, project),
        limit=upload_limit(),
        job=bringing,
        brought=service.brought(bringing) if bringing and bringing.result else None,
    )


@router.post("/brought")
def bring(
    db: Db,
    project: EngineerProject,
    user: CurrentUser,
    masks: Field = "",
    masks_path: Field = "",
    name: Annotated[Words, Form(max_length=MAX_NAME)] = "",
    category: Field = "",
    outside: Flag = False,
    general: Flag = False,
) -> Response:
    if not (masks or masks_path.strip()):
        raise Refusal("Choose the masks, or a COCO file.")
    files = Files(upload=masks) if masks else Files(path=masks_path.strip())
    wanted = NewMasks(
        files=files, name=name, category=category.strip() or None, outside=outside, general=general
    )
    job = service.bring(db, Viewer.of(db, user, project), wanted)
    return redirect(f"/projects/{project.id}/brought?job={job.id}")
