from typing import Annotated, Any

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, Response
from pydantic import Field, model_validator

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs import report, results, service, views
from conceptloop.app.runs.api import ProjectRun
from conceptloop.app.runs.ranking import rivals
from conceptloop.app.runs.schemas import NewRun, NewSignOff, Tolerance
from conceptloop.app.runs.warnings import warnings_for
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
        warnings=warnings_for(db, extraction) if extraction else [],
        runs=results.ranked(runs),
        under_way=[run for run in reversed(runs) if run.job.active],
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
        record=run,
        picture=f"/api{run.address}/pictures/{{}}".format,
        best=rivals(run, service.list_runs(db, run.project))[0],
    )


@router.get("/{run_id}/curves")
def curves(request: Request, run: ProjectRun) -> Response:
    return render(request, "runs/curves.html", epochs=run.epochs)


@router.post("/{run_id}/harder")
def try_harder(db: Db, user: CurrentUser, run: ProjectRun) -> Response:
    service.try_harder(db, user, run)
    return redirect(f"/projects/{run.project_id}/runs")


@router.post("/{run_id}/tolerance")
def set_tolerance(db: Db, run: ProjectRun, given: Annotated[ToleranceForm, Form()]) -> Response:
    budgets = [points / 100 for points in given.points]
    service.set_tolerance(db, run, Tolerance(budget=budgets, threshold=given.threshold))
    return redirect(run.address)


@router.post("/{run_id}/sign-off")
def sign_off(db: Db, user: CurrentUser, run: ProjectRun, given: Annotated[NewSignOff, Form()]) -> Response:
    service.sign_off(db, run, user, given.note)
    return redirect(f"{run.address}#sign-off")


@router.post("/{run_id}/withdraw")
def withdraw_sign_off(db: Db, user: CurrentUser, run: ProjectRun) -> Response:
    service.withdraw_sign_off(db, run, user)
    return redirect(f"{run.address}#sign-off")


@router.get("/{run_id}/report")
def report_page(run: ProjectRun) -> Response:
    policy = f"{report.policy()}; frame-ancestors 'none'"
    return HTMLResponse(report.report_html(run), headers={"Content-Security-Policy": policy})
