from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from pydantic import BaseModel, BeforeValidator

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.errors import Refusal
from conceptloop.app.gate import report, results, service
from conceptloop.app.gate.api import ProjectCheck
from conceptloop.app.gate.schemas import NewCheck
from conceptloop.app.projects.limits import upload_limit
from conceptloop.app.projects.pages import TypedChoices
from conceptloop.app.projects.requests import Text
from conceptloop.app.projects.schemas import Files
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.schemas import Id
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs import views
from conceptloop.app.runs.report import as_page
from conceptloop.app.runs.schemas import Threshold
from conceptloop.app.runs.warnings import warnings_for
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/projects/{project_id}")

_Blank = BeforeValidator(lambda text: text.strip() or None)


class CheckForm(BaseModel):
    model_id: Id | None = None
    weights: Annotated[Text | None, _Blank] = None
    weights_path: Annotated[Text | None, _Blank] = None
    version: Annotated[Text | None, _Blank] = None
    threshold: Annotated[Threshold | None, _Blank] = None


@router.get("/models")
def models_page(request: Request, db: Db, project: EngineerProject) -> Response:
    extraction, shown = newest_extraction(db, project), results.versions(db, project)
    decided = decisions(db, extraction) if extraction else []
    names = {version.id: version.name for version in shown}
    warnings = warnings_for(db, extraction, decided) if extraction else []
    return render(
        request,
        "gate/models.html",
        project=project,
        extraction=extraction,
        versions=shown,
        checks=[(check, results.checked_name(check, names)) for check in service.list_checks(db, project)],
        flagged=any(decision.flagged for decision in decided),
        reviewed=views.reviewed(db, project),
        warnings=[warning for warning in warnings if warning.kind in service.WARNINGS],
        held_out=service.HELD_OUT,
        limit=upload_limit(),
    )


@router.post("/checks")
def start_check(
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
    form: Annotated[CheckForm, Form()],
    choices: TypedChoices,
) -> Response:
    if form.model_id:
        asked = NewCheck(model_id=form.model_id)
    elif form.weights or form.weights_path:
        weights = Files(upload=form.weights) if form.weights else Files(path=form.weights_path)
        asked = NewCheck(weights=weights, settings=choices, name=form.version, threshold=form.threshold)
    else:
        raise Refusal("Choose the weights to check.", field="weights")
    return redirect(service.start_check(db, project, user, asked).address)


@router.get("/checks/{check_id}")
def check_page(request: Request, db: Db, check: ProjectCheck) -> Response:
    if not check.finished:
        name = results.name_of(db, check)
        return render(request, "gate/checking.html", project=check.project, record=check, name=name)
    reviewed = views.reviewed(db, check.project)
    return render(request, "gate/check.html", **report.check_context(db, check), reviewed=reviewed)


@router.get("/checks/{check_id}/report")
def report_page(db: Db, check: ProjectCheck) -> Response:
    return as_page(report.report_html(db, check))
