from typing import Annotated

from fastapi import APIRouter, Depends, Response

from conceptloop.app import storage
from conceptloop.app.accounts.access import EngineerProject
from conceptloop.app.exports import service, tables
from conceptloop.app.exports.service import Subject
from conceptloop.app.exports.tables import RatingRow, ResultRow, Table
from conceptloop.app.jobs.schemas import JobStatus, status_of
from conceptloop.app.runs.service import finished_run
from conceptloop.app.web import Db, download
from conceptloop.models.usage import Format

router = APIRouter(prefix="/api/projects/{project_id}", tags=["Export"])


def _student(db: Db, project: EngineerProject, run_id: int) -> Subject:
    return service.student_of(finished_run(db, project, run_id))


def _imported(db: Db, project: EngineerProject) -> Subject:
    return service.imported_model(db, project)


Student = Annotated[Subject, Depends(_student)]
Imported = Annotated[Subject, Depends(_imported)]


@router.get("/runs/{run_id}/weights", response_class=Response)
def download_weights(subject: Student) -> Response:
    """Safetensors that load strictly into the architecture. Their metadata says how."""
    return download(service.weights(subject), subject.file(".safetensors"))


@router.get("/runs/{run_id}/transformers", response_class=Response)
def download_transformers(subject: Student) -> Response:
    """For a transformers model: a zip of a folder that `from_pretrained` loads."""
    return download(service.transformers_zip(subject), subject.file(".zip"), "application/zip")


@router.get("/runs/{run_id}/metadata")
def get_metadata(subject: Student, form: Format = "safetensors") -> dict[str, str]:
    """What the exported file carries: classes, preprocessing, threshold, and a script that loads it."""
    return service.model_metadata(subject, form)


@router.post("/runs/{run_id}/onnx", status_code=202)
def export_onnx(db: Db, subject: Student) -> JobStatus:
    """Once the job is done, the file is at `exports/{job_id}`."""
    return status_of(db, service.start_onnx(db, subject), engineer=True)


@router.post("/runs/{run_id}/predictions", status_code=202)
def export_predictions(db: Db, subject: Student, form: Table = "csv") -> JobStatus:
    """Both models' answers for every photo. Once the job is done, the table is at `exports/{job_id}`."""
    return status_of(db, service.start_predictions(db, subject, form), engineer=True)


@router.get("/model/weights", response_class=Response)
def download_imported_weights(subject: Imported) -> Response:
    """Like a run's, of the model that was imported or first trained."""
    return download_weights(subject)


@router.get("/model/transformers", response_class=Response)
def download_imported_transformers(subject: Imported) -> Response:
    return download_transformers(subject)


@router.get("/model/metadata")
def get_imported_metadata(subject: Imported, form: Format = "safetensors") -> dict[str, str]:
    return get_metadata(subject, form)


@router.post("/model/onnx", status_code=202)
def export_imported_onnx(db: Db, subject: Imported) -> JobStatus:
    return export_onnx(db, subject)


@router.post("/model/predictions", status_code=202)
def export_imported_predictions(db: Db, subject: Imported, form: Table = "csv") -> JobStatus:
    return export_predictions(db, subject, form)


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
