from typing import Annotated, Any

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response
from pydantic import Field, model_validator
from sqlalchemy.orm import Session

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.projects.records import Project
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs import report, results, service, views
from conceptloop.app.runs.api import ProjectRun
from conceptloop.app.runs.judging import budgets_for, threshold_of
from conceptloop.app.runs.ranking import rivals
from conceptloop.app.runs.schemas import NewRun, NewSignOff, Tolerance
from conceptloop.app.runs.warnings import HEAD, warnings_for
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/projects/{project_id}/runs")


class RunForm(NewRun):
    @model_validator(mode="before")
    @classmethod
    def _drop_unused_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form also sends its empty fields, and those that the chosen setting hides."""
        hidden = () if given.get("setting") == "new" else ("arch", "pretrained")
        return {name: value for name, value in given.items() if value != "" and name not in hidden}


class ToleranceForm(Tolerance):
    points: list[Annotated[float, Field(ge=0, le=100)]]


def _terms(db: Session, project: Project, extraction: Extraction) -> dict[str, Any]:
    """What the next run will be judged by."""
    model_id = extraction.model_id
    return {"budgets": budgets_for(db, project, model_id), "threshold": threshold_of(db, model_id)}


@router.get("")
def runs_page(request: Request, db: Db, project: EngineerProject) -> Response:
    extraction, runs = newest_extraction(db, project), service.list_runs(db, project)
    decided = decisions(db, extraction) if extraction else []
    return render(
        request,
        "runs/runs.html",
        project=project,
        extraction=extraction,
        decisions=decided,
        can_retrain=service.can_retrain(decided),
        warnings=warnings_for(db, extraction, decided) if extraction else [],
        head_warning=HEAD,
        terms=_terms(db, project, extraction) if extraction else None,
        runs=results.ranked(runs),
        under_way=[run for run in reversed(runs) if run.job.active],
        reviewed=views.reviewed(db, project),
        line=results.line_of_models(db, project, runs) if extraction else [],
    )


@router.post("")
def retrain(
    db: Db, user: CurrentUser, project: EngineerProject, asked: Annotated[RunForm, Form()]
) -> Response:
    return redirect(service.start_run(db, project, user, asked).address)


@router.get("/{run_id}")
def run_page(request: Request, db: Db, run: ProjectRun) -> Response:
    if not run.finished:
        return render(
            request, "runs/training.html", project=run.project, run=results.describe(run), record=run
        )
    return render(
        request,
        "runs/results.html",
        **views.results_context(run),
        reviewed=views.reviewed(db, run.project),
        best=rivals(run, service.list_runs(db, run.project))[0],
    )


@router.get("/{run_id}/curves")
def curves(request: Request, run: ProjectRun) -> Response:
    return render(request, "runs/curves.html", epochs=run.epochs)


@router.post("/{run_id}/harder")
def try_harder(db: Db, user: CurrentUser, run: ProjectRun) -> Response:
    service.try_harder(db, user, run)
    return redirect(f"/projects/{run.project_id}/runs")


@router.post("/{run_id}/check-again")
def check_again(db: Db, run: ProjectRun) -> Response:
    service.check_again(db, run)
    return redirect(run.address)


@router.post("/{run_id}/tolerance")
def set_tolerance(db: Db, run: ProjectRun, given: Annotated[ToleranceForm, Form()]) -> Response:
    budgets = [points / 100 for points in given.points]
    service.set_tolerance(db, run, Tolerance(budget=budgets, threshold=given.threshold))
    return redirect(run.address)


@router.post("/{run_id}/sign-off")
def sign_off(db: Db, user: CurrentUser, run: ProjectRun, given: Annotated[NewSignOff, Form()]) -> Response:
    service.sign_off(db, run, user, given)
    return redirect(f"{run.address}#sign-off")


@router.post("/{run_id}/withdraw")
def withdraw_sign_off(db: Db, user: CurrentUser, run: ProjectRun) -> Response:
    service.withdraw_sign_off(db, run, user)
    return redirect(f"{run.address}#sign-off")


@router.get("/{run_id}/report")
def report_page(run: ProjectRun) -> Response:
    return report.as_page(report.report_html(run))
