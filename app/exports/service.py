"""Weights and tables are made at once. ONNX and masks need torch, so a job makes them."""

import re
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.service import active_concepts, require_extraction
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.service import best_run, finished_run, outcome_of
from conceptloop.models import usage

_KINDS = ("export_onnx", "export_masks")
_QUICK_IMAGES = 5000  # more would keep the short jobs of others waiting


def chosen_run(db: Session, project: Project, run_id: int | None) -> Run:
    run = finished_run(db, project, run_id) if run_id is not None else best_run(db, project)
    if run is None:
        raise Conflict(f"“{project.name}” has no repaired model yet. Retrain first.")
    return run


def file_name(project: Project, ending: str) -> str:
    return re.sub(r"\W+", "-", f"{project.name}-").lstrip("-") + ending


def model_file(run: Run, form: usage.Format) -> str:
    return file_name(run.project, f"run-{run.id}.{form}")


def model_metadata(run: Run, form: usage.Format, file: str | None = None) -> dict[str, str]:
    """Classes, preprocessing, threshold, verdict and, under `usage`, a script that loads `file`."""
    outcome_of(run)
    assert run.student
    return usage.metadata(
        run.student.spec,
        run.project.classes,
        form=form,
        file=file or model_file(run, form),
        threshold=run.threshold,
        verdict=run.verdict,
    )


def weights(run: Run, file: str | None = None) -> bytes:
    metadata = model_metadata(run, "safetensors", file)
    assert run.student
    return usage.with_metadata(storage.get(run.student.weights_key), metadata)


def start_onnx(db: Session, run: Run, file: str | None = None) -> Job:
    arguments = {"model_id": run.student_id, "metadata": model_metadata(run, "onnx", file)}
    return _start(db, run.project, "export_onnx", arguments | {"file": model_file(run, "onnx")}, quick=True)


def start_masks(db: Session, project: Project) -> Job:
    """Of the newest extraction, for every image."""
    extraction = require_extraction(db, project)
    arguments = {
        "concept_ids": [concept.id for concept in active_concepts(db, extraction)],
        "last_image_id": db.scalar(select(func.max(Image.id)).where(Image.project_id == project.id)),
        "file": file_name(project, "masks.zip"),
    }
    return _start(db, project, "export_masks", arguments, quick=project.image_count <= _QUICK_IMAGES)


def find_export(db: Session, project: Project, job_id: int) -> Job:
    job = db.get(Job, job_id)
    if job is None or job.project_id != project.id or job.kind not in _KINDS:
        raise NotFound("There is no such export in this project.")
    return job


def key_of(job: Job) -> str:
    if job.result is None:
        raise Conflict("This export is not ready.")
    return job.result["key"]


def _start(db: Session, project: Project, kind: str, arguments: dict[str, Any], *, quick: bool) -> Job:
    """The same file is made only once."""
    lock(db, project)
    usable = Job.project_id == project.id, Job.kind == kind, Job.state.in_(("queued", "running", "done"))
    same = (job for job in db.scalars(select(Job).where(*usable)).all() if job.arguments == arguments)
    return next(same, None) or jobs.enqueue(db, kind, project.id, quick=quick, **arguments)
