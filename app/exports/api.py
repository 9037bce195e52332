from fastapi import APIRouter, Response

from conceptloop.app import storage
from conceptloop.app.accounts.access import EngineerProject
from conceptloop.app.exports import service, tables
from conceptloop.app.exports.tables import RatingRow, ResultRow
from conceptloop.app.jobs.schemas import JobStatus, status_of
from conceptloop.app.runs.service import finished_run
from conceptloop.app.web import Db, download
from conceptloop.models.usage import Format

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Export"])


@router.get("/runs/{run_id}/weights", response_class=Response)
def download_weights(db: Db, project: EngineerProject, run_id: int) -> Response:
    """Safetensors that load strictly into the architecture. Their metadata says how."""
    run = finished_run(db, project, run_id)
    return download(service.weights(run), service.model_file(run, "safetensors"))


@router.get("/runs/{run_id}/metadata")
def get_metadata(
    db: Db, project: EngineerProject, run_id: int, form: Format = "safetensors"
) -> dict[str, str]:
    """What the exported file carries: classes, preprocessing, threshold, and a script that loads it."""
    return service.model_metadata(finished_run(db, project, run_id), form)


@router.post("/runs/{run_id}/onnx", status_code=202)
def export_onnx(db: Db, project: EngineerProject, run_id: int) -> JobStatus:
    """Once the job is done, the file is at `exports/{job_id}`."""
    return status_of(db, service.start_onnx(db, finished_run(db, project, run_id)), engineer=True)


@router.post("/exports/masks", status_code=202)
def export_masks(db: Db, project: EngineerProject) -> JobStatus:
    """A zip with a palette PNG for each image. Once the job is done, it is at `exports/{job_id}`."""
    return status_of(db, service.start_masks(db, project), engineer=True)


@router.get("/exports/ratings.json")
def list_ratings(db: Db, project: EngineerProject) -> list[RatingRow]:
    return tables.rating_rows(db, project)


@router.get("/exports/ratings.csv", response_class=Response)
def download_ratings(db: Db, project: EngineerProject) -> Response:
    content = tables.as_csv(RatingRow, tables.rating_rows(db, project))
    return download(content, service.file_name(project, "ratings.csv"), "text/csv")


@router.get("/runs/{run_id}/results.json")
def list_results(db: Db, project: EngineerProject, run_id: int) -> list[ResultRow]:
    return tables.result_rows(project, finished_run(db, project, run_id))


@router.get("/runs/{run_id}/results.csv", response_class=Response)
def download_results(db: Db, project: EngineerProject, run_id: int) -> Response:
    content = tables.as_csv(ResultRow, tables.result_rows(project, finished_run(db, project, run_id)))
    return download(content, service.file_name(project, f"run-{run_id}-results.csv"), "text/csv")


@router.get("/exports/{job_id}", response_class=Response)
def download_export(db: Db, project: EngineerProject, job_id: int) -> Response:
    job = service.find_export(db, project, job_id)
    return download(storage.stream(service.key_of(job)), job.arguments["file"])
