import hashlib
from dataclasses import replace
from itertools import zip_longest
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Request, Response
from pydantic import BeforeValidator
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.access import CurrentUser, EngineerProject, ReviewerProject
from conceptloop.app.accounts.records import User
from conceptloop.app.conditions import columns
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.service import find_image
from conceptloop.app.review import answers, concepts, gallery, lineage, ratings, schemas, service, shaping
from conceptloop.app.review.agreement import agreement, alone
from conceptloop.app.review.api import CurrentViewer, OwnConcept
from conceptloop.app.review.concepts import Viewer
from conceptloop.app.review.records import MAX_VALUE, Concept, Extraction, Sighting
from conceptloop.app.review.sentences import basis
from conceptloop.app.runs.warnings import warnings_for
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


templates.filters.update(wording=answers.wording, state=_state, interleaved=_interleaved, basis=basis)
templates.tests.update(flagging=answers.flags)
templates.globals.update(
    LEVELS=answers.LEVELS, MAX_CONCEPTS=MAX_VALUE, MAX_NAME=schemas.MAX_NAME, MAX_COMMENT=schemas.MAX_COMMENT
)


def draft_owner(project: Project, user: User) -> str:
    """Names what a browser keeps. Ids alone would mix up two installations at one address."""
    return hashlib.sha256(f"{project.prefix}{user.id}".encode()).hexdigest()[:16]


def _shows_no_effect(concept: schemas.ConceptOut) -> bool:
    return concept.revealed is not None and concept.revealed.effect.value < concepts.NO_EFFECT


def _folded_words(review: schemas.ReviewOut) -> str:
    """Why they are folded away is one of the things that a blind review holds back."""
    folded = [concept for concept in review.concepts if concept.folded]
    if all(map(_shows_no_effect, folded)):
        return f"{len(folded)} with little or no effect"
    return f"{len(folded)} more, if you have time"


@router.get("/review")
def review_page(request: Request, db: Db, project: ReviewerProject, viewer: CurrentViewer) -> Response:
    newest, last = service.newest_extraction(db, project), service.last_extraction(db, project)
    job = last.job if last and not last.ready else None
    if newest is None or (last and last.under_way):
        return render(
            request,
            "review/waiting.html",
            project=project,
            job=job,
            stage=_stage(db, project),
        )
    review = concepts.review(db, viewer)
    return render(
        request,
        "review/review.html",
        project=project,
        review=review,
        by_id={concept.id: concept for concept in review.concepts},
        folded_words=_folded_words(review),
        several=viewer.engineer and not alone(agreement(db, newest), viewer.user),
        stopped=job,
        drawing=newest.working,
        owner=draft_owner(project, viewer.user),
    )


def _stage(db: Session, project: Project) -> str:
    """How far a project is on its way to a review. The waiting page is drawn again when this changes."""
    if last := service.last_extraction(db, project):
        return "ready" if last.ready else f"extraction-{last.id}"
    if project.ready:
        return "imported"
    jobs = db.scalars(select(Job).where(Job.project_id == project.id))
    return "importing" if any(job.active for job in jobs) else "stopped"


@router.get("/review/ready")
def review_ready(db: Db, project: ReviewerProject, stage: str = "") -> Response:
    return Response(status_code=204, headers={"HX-Refresh": "true"} if _stage(db, project) != stage else None)


@router.get("/review/concepts/{concept_id}")
def findings_part(request: Request, db: Db, viewer: CurrentViewer, concept: OwnConcept) -> Response:
    described = concepts.describe(db, viewer, concept)
    replaced = concept.retired or concept.extraction_id != service.require_extraction(db, viewer.project).id
    return render(
        request,
        "review/findings.html",
        project=viewer.project,
        concept=described,
        revealed=described.revealed,
        fate=replaced and lineage.fate(db, concept),
        drawing=db.get_one(Extraction, concept.extraction_id).working,
    )


@router.get("/review/concepts/{concept_id}/examples")
def examples_part(request: Request, db: Db, viewer: CurrentViewer, concept: OwnConcept) -> Response:
    described = concepts.describe(db, viewer, concept)
    return render(request, "review/examples.html", project=viewer.project, concept=described)


@router.get("/review/overview")
def overview_part(request: Request, db: Db, viewer: CurrentViewer) -> Response:
    review = concepts.review(db, viewer)
    return render(
        request,
        "review/overview.html",
        project=viewer.project,
        review=review,
        folded_words=_folded_words(review),
    )


@router.get("/review/summary")
def summary_part(request: Request, db: Db, project: ReviewerProject, viewer: CurrentViewer) -> Response:
    extraction, review = service.require_extraction(db, project), concepts.review(db, viewer)
    for_engineers = _retraining(db, viewer, extraction, review) if viewer.engineer else {}
    return render(
        request,
        "review/summary.html",
        project=project,
        review=review,
        taken_back=[
            [concepts.describe(db, viewer, concept) for concept in made]
            for made in shaping.taken_back(db, extraction)
        ],
        **for_engineers,
    )


def _retraining(
    db: Session, viewer: Viewer, extraction: Extraction, review: schemas.ReviewOut
) -> dict[str, Any]:
    agreed = agreement(db, extraction)
    earlier = (db.get_one(Concept, decision.concept_id) for decision in agreed.decisions if decision.earlier)
    described = [*review.concepts, *(concepts.describe(db, viewer, concept) for concept in earlier)]
    by_id = {concept.id: concept for concept in described}
    as_named_here = [
        replace(decision, name=by_id[decision.concept_id].title) for decision in agreed.decisions
    ]
    return {
        "agreed": agreed,
        "by_id": by_id,
        "alone": alone(agreed, viewer.user),
        "warnings": warnings_for(db, extraction, as_named_here),
        "lowered": any(
            c.revealed and answers.lowers(c.revealed.answer, c.revealed.importance) for c in review.concepts
        ),
        "displaced": service.ready_extractions(db, viewer.project)[1:],
    }


@router.post("/extractions")
def start_extraction(
    db: Db,
    project: EngineerProject,
    model_id: Annotated[int | None, Form()] = None,
    count: Annotated[schemas.ConceptCount | None, Form()] = None,
    general: Annotated[bool, Form()] = False,
) -> Response:
    model = service.find_model(db, project, model_id) if model_id else None
    service.start_extraction(db, project, model, count, general=general)
    return redirect(f"/projects/{project.id}/review")


@router.post("/extractions/{extraction_id}/reopen")
def reopen_extraction(db: Db, project: EngineerProject, extraction_id: int) -> Response:
    service.reopen(db, project, service.find_extraction(db, project, extraction_id))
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
    ratings.settle(db, project, concept, user, given)
    return redirect(f"/projects/{project.id}/agreement")


@router.post("/concepts/{concept_id}/lift")
def lift_flag(db: Db, project: EngineerProject, concept: OwnConcept, user: CurrentUser) -> Response:
    ratings.settle(db, project, concept, user, schemas.NewSettlement(answer="fine", comment="Flag lifted"))
    return redirect(f"/projects/{project.id}/review#summary")


async def _filter(
    label: Annotated[schemas.Natural | None, _BLANK_IS_NONE] = None,
    concept_id: Annotated[schemas.Id | None, _BLANK_IS_NONE] = None,
    column: Annotated[schemas.Words | None, _BLANK_IS_NONE] = None,
    value: Annotated[schemas.Words | None, _BLANK_IS_NONE] = None,
    mistakes: bool = False,
    after: schemas.Natural = 0,
) -> schemas.ImageFilter:
    return schemas.ImageFilter(
        label=label, concept_id=concept_id, column=column, value=value, mistakes=mistakes, after=after
    )


_Filter = Annotated[schemas.ImageFilter, Depends(_filter)]


def _query(wanted: schemas.ImageFilter) -> str:
    chosen = wanted.model_dump(exclude_defaults=True, exclude={"after"})
    return f"?{urlencode(chosen)}" if chosen else ""


@router.get("/images")
def images_page(
    request: Request, db: Db, project: ReviewerProject, viewer: CurrentViewer, wanted: _Filter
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
        choices=gallery.concept_choices(db, viewer),
        columns=columns.choices(db, project),
    )


@router.get("/images/{image_id}")
def image_page(
    request: Request, db: Db, project: ReviewerProject, viewer: CurrentViewer, image_id: int, wanted: _Filter
) -> Response:
    record = find_image(db, project, image_id)
    image = gallery.image_detail(db, viewer, record)
    following = gallery.list_images(
        db, project, wanted.model_copy(update={"after": image.id}), limit=1
    ).images
    return render(
        request,
        "review/image.html",
        project=project,
        image=image,
        ended=record.ended_by is not None,
        regions=[region.model_dump() for region in image.regions or []],
        following=following[0] if following else None,
        query=_query(wanted),
    )
