from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, Response

from conceptloop.app.accounts.access import CurrentUser, EngineerProject
from conceptloop.app.gate import report, results, service
from conceptloop.app.gate.records import Check
from conceptloop.app.gate.schemas import CheckOut, CheckResults, NewCheck, Version
from conceptloop.app.runs import pictures
from conceptloop.app.web import Db, download, immutable

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Gate"])


def _check(db: Db, project: EngineerProject, check_id: int) -> Check:
    return service.find_check(db, project, check_id)


ProjectCheck = Annotated[Check, Depends(_check)]


@router.post("/checks", status_code=202)
def start_check(
    db: Db, user: CurrentUser, project: EngineerProject, asked: NewCheck | None = None
) -> CheckOut:
    """Hold a model against the present flags and photos. It must not have trained on `held-out.csv`."""
    return results.describe(service.start_check(db, project, user, asked or NewCheck()))


@router.get("/checks")
def list_checks(db: Db, project: EngineerProject) -> list[CheckOut]:
    """Newest first."""
    return [results.describe(check) for check in service.list_checks(db, project)]


@router.get("/checks/{check_id}")
def get_check(check: ProjectCheck) -> CheckOut:
    return results.describe(check)


@router.get("/checks/{check_id}/results")
def get_check_results(db: Db, check: ProjectCheck) -> CheckResults:
    return results.results(db, check)


@router.get("/checks/{check_id}/pictures/{name}", response_class=Response)
def get_check_picture(db: Db, check: ProjectCheck, name: str) -> Response:
    return immutable(pictures.picture(db, check, name), "image/jpeg")


@router.get("/checks/{check_id}/report", response_class=HTMLResponse)
def download_check_report(db: Db, check: ProjectCheck) -> Response:
    """One self-contained, printable HTML file."""
    return download(report.report_html(db, check).encode(), f"report-check-{check.number}.html", "text/html")


@router.get("/models")
def list_models(db: Db, project: EngineerProject) -> list[Version]:
    """Oldest first. Pass an `id` as `model_id` to check, repair or review that model."""
    return results.versions(db, project)


@router.get("/held-out.csv", response_class=Response)
def download_held_out(db: Db, project: EngineerProject) -> Response:
    """The photos to keep out of every model's training."""
    return download(service.held_out_csv(db, project), "held-out.csv", "text/csv")
