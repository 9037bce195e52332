from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, Response

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.jobs.schemas import JobStatus, status_of
from conceptloop.app.review.service import require_extraction
from conceptloop.app.runs import pictures, report, results, service
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.schemas import NewRun, NewSignOff, RankedRun, Results, RunOut, Step, Tolerance
from conceptloop.app.runs.warnings import Caution, warnings_for
from conceptloop.app.web import Db, download, immutable

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Runs"])


def _run(db: Db, project: EngineerProject, run_id: int) -> Run:
    return service.find_run(db, project, run_id)


ProjectRun = Annotated[Run, Depends(_run)]


@router.post("/runs", status_code=202)
def start_run(db: Db, user: CurrentUser, project: EngineerProject, asked: NewRun | None = None) -> RunOut:
    """Retrain on the present ratings. While the same run is under way, it is returned instead."""
    return results.describe(service.start_run(db, project, user, asked or NewRun()))


@router.get("/runs")
def list_runs(db: Db, project: EngineerProject) -> list[RankedRun]:
    """Newest first."""
    return results.ranked(service.list_runs(db, project))


@router.get("/warnings")
def list_warnings(db: Db, project: EngineerProject) -> list[Caution]:
    """What would spoil a run that was started now, or its verdict."""
    return warnings_for(db, require_extraction(db, project))


@router.get("/line")
def get_line_of_models(db: Db, project: EngineerProject) -> list[Step]:
    return results.line_of_models(db, project, service.list_runs(db, project))


@router.get("/runs/{run_id}")
def get_run(run: ProjectRun) -> RunOut:
    return results.describe(run)


@router.get("/runs/{run_id}/results")
def get_results(run: ProjectRun) -> Results:
    return results.results(run.project, run)


@router.get("/runs/{run_id}/pictures/{name}", response_class=Response)
def get_run_picture(db: Db, run: ProjectRun, name: str) -> Response:
    return immutable(pictures.picture(db, run, name), "image/jpeg")


@router.post("/runs/{run_id}/harder", status_code=202)
def try_harder(db: Db, user: CurrentUser, run: ProjectRun) -> list[RunOut]:
    """Start several runs with other settings, on this run's ratings and images."""
    return [results.describe(started) for started in service.try_harder(db, user, run)]


@router.post("/runs/{run_id}/check-again", status_code=202)
def check_again(db: Db, run: ProjectRun) -> JobStatus:
    """Give a run that was judged by the old rule the present check, without retraining."""
    return status_of(db, service.check_again(db, run), engineer=True)


@router.patch("/runs/{run_id}")
def set_tolerance(db: Db, run: ProjectRun, given: Tolerance) -> Results:
    """Judge the same evidence again, by another budget or threshold."""
    service.set_tolerance(db, run, given)
    return results.results(run.project, run)


@router.put("/runs/{run_id}/sign-off")
def sign_off(db: Db, user: CurrentUser, run: ProjectRun, given: NewSignOff) -> RunOut:
    """Put your name on the report. That locks the budget and the threshold."""
    service.sign_off(db, run, user, given)
    return results.describe(run)


@router.delete("/runs/{run_id}/sign-off")
def withdraw_sign_off(db: Db, user: CurrentUser, run: ProjectRun) -> RunOut:
    service.withdraw_sign_off(db, run, user)
    return results.describe(run)


@router.get("/runs/{run_id}/report", response_class=HTMLResponse)
def download_report(run: ProjectRun) -> Response:
    """One self-contained, printable HTML file."""
    return download(report.report_html(run).encode(), f"report-run-{run.number}.html", "text/html")
