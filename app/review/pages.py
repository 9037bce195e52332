import hashlib
from itertools import zip_longest
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Request, Response
from pydantic import BeforeValidator

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.accounts.records import User
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.service import find_image
from conceptloop.app.review import answers, concepts, gallery, schemas, service
from conceptloop.app.review.agreement import agreement, alone
from conceptloop.app.review.api import OwnConcept
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.records import MAX_VALUE, Concept, Extraction, Sighting
from conceptloop.app.web import Db, redirect, render, templates

router = APIRouter(prefix="/projects/{project_id}")
_BLANK_IS_NONE = BeforeValidator(lambda text: text or None)  # a form's "Any"


def _state(answer: answers.Answer | None) -> str:
    if answer is None:
        return "open"
    return "flagged" if answers.flags(answer) else "unsure" if answer == "unsure" else "kept"


def _interleaved(examples: list[Sighting]) -> list[Sighting]:
    """Every row of four ends with a borderline example."""
    typical = [example for example in examples if example.kind == "typical"]
    borderline = [example for example in examples if example.kind == "borderline"]
    rows = zip_longest(typical[::3], typical[1::3], typical[2::3], borderline)
    return [example for row in rows for example in row if example]


templates.filters.update(wording=answers.wording, state=_state, interleaved=_interleaved)
templates.tests.update(flagging=answers.flags)
templates.globals.update(
    LEVELS=answers.LEVELS, MAX_CONCEPTS=MAX_VALUE, MAX_NAME=schemas.MAX_NAME, MAX_COMMENT=schemas.MAX_COMMENT
)


def _owner(project: Project, user: User) -> str:
    """Names what a browser keeps. Ids alone would mix up two installations at one address."""
    return hashlib.sha256(f"{project.prefix}{user.id}".encode()).hexdigest()[:16]


def _pictures(concept: Concept) -> dict[str, object]:
    """The part of a `ConceptOut` that overlays are drawn from."""
    masks = concepts.masks_address(concept.project_id, concept.mask_set_id)
    return {"masks": masks, "value": concept.value, "examples": concept.sightings}


def _drawing(extraction: Extraction) -> bool:
    return extraction.job is not None and extraction.job.active


@router.get("/review")
def review_page(request: Request, db: Db, project: ReviewerProject, user: CurrentUser) -> Response:
    newest, last = service.newest_extraction(db, project), service.last_extraction(db, project)
    job = last.job if last and not last.ready else None
    if newest is None or (job and job.active):
        return render(
            request, "review/waiting.html", project=project, job=job, after=newest.id if newest else 0
        )
    viewer = Viewer.of(db, user, project)
    review = concepts.review(db, viewer)
    return render(
        request,
        "review/review.html",
        project=project,
        review=review,
        by_id={concept.id: concept for concept in review.concepts},
        several=viewer.engineer and not alone(agreement(db, newest), user),
        stopped=job,
        drawing=_drawing(newest),
        owner=_owner(project, user),
    )


@router.get("/review/ready")
def review_ready(db: Db, project: ReviewerProject, after: int = 0, idle: bool = False) -> Response:
    """Has the waiting page reload once there are new concepts or, if it was `idle`, a job to show."""
    last = service.last_extraction(db, project)
    news = last is not None and last.id > after and (last.ready or idle)
    return Response(status_code=204, headers={"HX-Refresh": "true"} if news else None)


@router.get("/review/concepts/{concept_id}")
def findings_part(
    request: Request, db: Db, project: ReviewerProject, user: CurrentUser, concept: OwnConcept
) -> Response:
    revealed = concepts.revealed(db, Viewer.of(db, user, project), concept)
    drawing = _drawing(db.get_one(Extraction, concept.extraction_id))
    return render(request, "review/findings.html", project=project, revealed=revealed, drawing=drawing)


@router.get("/review/concepts/{concept_id}/examples")
def examples_part(request: Request, project: ReviewerProject, concept: OwnConcept) -> Response:
    return render(request, "review/examples.html", project=project, concept=_pictures(concept))


@router.get("/review/summary")
def summary_part(request: Request, db: Db, project: ReviewerProject, user: CurrentUser) -> Response:
    extraction, viewer = service.require_extraction(db, project), Viewer.of(db, user, project)
    review = concepts.review(db, viewer)
    agreed = agreement(db, extraction) if viewer.engineer else None
    earlier = [decision for decision in agreed.decisions if decision.earlier] if agreed else []
    return render(
        request,
        "review/summary.html",
        project=project,
        review=review,
        agreed=agreed,
        earlier=[(flag, _pictures(db.get_one(Concept, flag.concept_id))) for flag in earlier],
        alone=agreed and alone(agreed, user),
        lowered=any(
            c.revealed and answers.lowers(c.revealed.answer, c.revealed.importance) for c in review.concepts
        ),
    )


@router.post("/extractions")
def start_extraction(
    db: Db,
    project: EngineerProject,
    model_id: Annotated[int | None, Form()] = None,
    count: Annotated[schemas.ConceptCount | None, Form()] = None,
) -> Response:
    service.start_extraction(
        db, project, service.find_model(db, project, model_id) if model_id else None, count
    )
    return redirect(f"/projects/{project.id}/review")


@router.get("/agreement")
def agreement_page(request: Request, db: Db, project: EngineerProject, user: CurrentUser) -> Response:
    extraction = service.newest_extraction(db, project)
    if extraction is None:
        return redirect(f"/projects/{project.id}/review")
    agreed, review = agreement(db, extraction), concepts.review(db, Viewer.of(db, user, project))
    by_id = {concept.id: concept for concept in review.concepts}
    return render(
        request,
        "review/agreement.html",
        project=project,
        agreed=agreed,
        alone=alone(agreed, user),
        by_id=by_id,
    )


class _SettlementForm(schemas.NewSettlement):
    answer: Annotated[
        schemas.LaxShare | Literal["fine"] | None,
        BeforeValidator(lambda text: None if text == "median" else text),
    ]


@router.post("/concepts/{concept_id}/settlement")
def settle(
    db: Db,
    project: EngineerProject,
    concept: OwnConcept,
    user: CurrentUser,
    given: Annotated[_SettlementForm, Form()],
) -> Response:
    service.settle(db, concept, user, given)
    return redirect(f"/projects/{project.id}/agreement")


@router.post("/concepts/{concept_id}/lift")
def lift_flag(db: Db, project: EngineerProject, concept: OwnConcept, user: CurrentUser) -> Response:
    service.settle(db, concept, user, schemas.NewSettlement(answer="fine", comment="Flag lifted"))
    return redirect(f"/projects/{project.id}/review#summary")


async def _filter(
    label: Annotated[schemas.Natural | None, _BLANK_IS_NONE] = None,
    concept_id: Annotated[schemas.Id | None, _BLANK_IS_NONE] = None,
    mistakes: bool = False,
    after: schemas.Natural = 0,
) -> schemas.ImageFilter:
    return schemas.ImageFilter(label=label, concept_id=concept_id, mistakes=mistakes, after=after)


_Filter = Annotated[schemas.ImageFilter, Depends(_filter)]


def _query(wanted: schemas.ImageFilter) -> str:
    chosen = wanted.model_dump(exclude_defaults=True, exclude={"after"})
    return f"?{urlencode(chosen)}" if chosen else ""


@router.get("/images")
def images_page(
    request: Request, db: Db, project: ReviewerProject, user: CurrentUser, wanted: _Filter
) -> Response:
    page, regions = gallery.list_images(db, project, wanted), {}
    if wanted.concept_id:
        concept = service.find_concept(db, project, wanted.concept_id)
        regions = {image.id: gallery.region(concept, "", image.id).model_dump() for image in page.images}
    return render(
        request,
        "review/images.html",
        project=project,
        page=page,
        regions=regions,
        wanted=wanted,
        query=_query(wanted),
        choices=gallery.concept_choices(db, Viewer.of(db, user, project)),
    )


@router.get("/images/{image_id}")
def image_page(
    request: Request, db: Db, project: ReviewerProject, user: CurrentUser, image_id: int, wanted: _Filter
) -> Response:
    image = gallery.image_detail(db, Viewer.of(db, user, project), find_image(db, project, image_id))
    following = gallery.list_images(
        db, project, wanted.model_copy(update={"after": image.id}), limit=1
    ).images
    return render(
        request,
        "review/image.html",
        project=project,
        image=image,
        regions=[region.model_dump() for region in image.regions or []],
        following=following[0] if following else None,
        query=_query(wanted),
    )


@router.get("/point")
def point_page(request: Request, db: Db, project: ReviewerProject, user: CurrentUser) -> Response:
    extraction = service.newest_extraction(db, project)
    return render(
        request, "review/point.html", project=project, extraction=extraction, owner=_owner(project, user)
    )
