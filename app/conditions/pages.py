from typing import Annotated, Any

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from sqlalchemy.orm import Session

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.conditions import chart, service
from conceptloop.app.conditions.missing import gaps_now
from conceptloop.app.conditions.sentences import gap_sentences
from conceptloop.app.projects.limits import upload_limit
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.typed import parse_images
from conceptloop.app.review.service import find_concept
from conceptloop.app.web import Db, redirect, render, templates
from conceptloop.conditions.gaps import gaps

router = APIRouter()
templates.globals.update(cell_rows=chart.cell_rows, level_rows=chart.level_rows, gaps=gaps)

Field = Annotated[str, Form()]


@router.get("/projects/{project_id}/concepts/{concept_id}/missing")
def show_missing(request: Request, db: Db, project: ReviewerProject, concept_id: int) -> Response:
    """Part of a card. It counts all photos, so the review does not wait for it."""
    return render(request, "conditions/missing.html", **_missing(db, project, concept_id))


@router.get("/projects/{project_id}/concepts/{concept_id}/pool")
def new_pool(request: Request, db: Db, project: EngineerProject, concept_id: int) -> Response:
    return render(
        request, "conditions/new_pool.html", limit=upload_limit(), **_missing(db, project, concept_id)
    )


@router.post("/projects/{project_id}/concepts/{concept_id}/pool")
def start_pool(
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
    concept_id: int,
    images: Field = "",
    images_path: Field = "",
) -> Response:
    concept = find_concept(db, project, concept_id)
    pool = service.start_pool(db, user, project, concept, parse_images(images, images_path))
    return redirect(f"/projects/{project.id}/pools/{pool.id}")


@router.get("/projects/{project_id}/pools/{pool_id}")
def show_pool(
    request: Request, db: Db, user: CurrentUser, project: ReviewerProject, pool_id: int
) -> Response:
    pool = service.find_pool(db, project, pool_id)
    state = service.describe(db, user, project, pool)
    return render(request, "conditions/pool.html", project=project, pool=pool, state=state)


@router.post("/projects/{project_id}/pools/{pool_id}/add")
def add_labelled(db: Db, user: CurrentUser, project: EngineerProject, pool_id: int) -> Response:
    service.add_labelled(db, user, project, service.find_pool(db, project, pool_id))
    return redirect(f"/projects/{project.id}")


def _missing(db: Session, project: Project, concept_id: int) -> dict[str, Any]:
    concept = find_concept(db, project, concept_id)
    condition = service.condition_of(concept)
    return {
        "project": project,
        "concept": concept,
        "sentences": gap_sentences(condition, gaps_now(db, project, condition), project.classes),
        "pools": [pool for pool in service.list_pools(db, project) if pool.concept.title == concept.title],
    }
