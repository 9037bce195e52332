"""Weights and tables are made at once. ONNX, masks and predictions need torch, so a job makes them."""

import io
import re
import zipfile
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound
from conceptloop.app.exports.tables import Table
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Model, Project
from conceptloop.app.projects.service import current_import
from conceptloop.app.review.service import active_concepts, require_extraction
from conceptloop.app.runs.judging import threshold_of
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.service import finished_run, list_runs, require_best_run
from conceptloop.models import usage

_KINDS = ("export_onnx", "export_masks", "export_predictions")
_QUICK_IMAGES = 5000  # more would keep the short jobs of others waiting


@dataclass(frozen=True)
class Subject:
    """The model that is exported: a run's student or, without a run, the one that the project began with."""

    project: Project
    model: Model
    threshold: float
    run: Run | None = None

    def file(self, ending: str) -> str:
        return file_name(self.project, (f"run-{self.run.number}" if self.run else "imported") + ending)


def student_of(run: Run) -> Subject:
    assert run.student
    return Subject(run.project, run.student, run.threshold, run)


def imported_model(db: Session, project: Project) -> Subject:
    return Subject(project, project.teacher, threshold_of(db, project.teacher.id))


def trained_here(db: Session, project: Project) -> bool:
    first = current_import(db, project)
    return first is not None and first.order.start != "weights"


def chosen(db: Session, project: Project, number: int | None, *, imported: bool = False) -> Subject:
    """By default the best run. Before there is one, a model that was trained here: its user has no copy."""
    if number is not None:
        return student_of(finished_run(db, project, number))
    if imported or (trained_here(db, project) and not any(run.finished for run in list_runs(db, project))):
        return imported_model(db, project)
    return student_of(require_best_run(db, project))


def file_name(project: Project, ending: str) -> str:
    return re.sub(r"\W+", "-", f"{project.name}-").lstrip("-") + ending


def model_metadata(subject: Subject, form: usage.Format, file: str | None = None) -> dict[str, str]:
    """Classes, preprocessing, threshold, verdict and, under `usage`, a script that loads `file`."""
    return usage.metadata(
        subject.model.spec,
        subject.project.classes,
        form=form,
        file=file or subject.file(f".{form}"),
        threshold=subject.threshold,
        verdict=subject.run.verdict if subject.run else "not_repaired",
    )


def weights(subject: Subject, file: str | None = None) -> bytes:
    metadata = model_metadata(subject, "safetensors", file)
    return usage.with_metadata(storage.get(subject.model.weights_key), metadata)


def transformers_files(subject: Subject) -> dict[str, bytes]:
    """A folder that `from_pretrained` loads, by file name."""
    spec = subject.model.spec
    if not spec.config:
        raise Conflict(
            f"This model is a {spec.name}, not one of transformers. Export it as weights or as ONNX instead."
        )
    configs = usage.transformers_configs(spec, subject.project.classes)
    files = {name: text.encode() for name, text in configs.items()}
    return files | {"model.safetensors": weights(subject, "model.safetensors")}


def transformers_zip(subject: Subject) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in transformers_files(subject).items():
            archive.writestr(f"{subject.file('')}/{name}", content)
    return packed.getvalue()


def start_onnx(db: Session, subject: Subject, file: str | None = None) -> Job:
    arguments = {
        "model_id": subject.model.id,
        "metadata": model_metadata(subject, "onnx", file),
        "file": subject.file(".onnx"),
    }
    return _start(db, subject.project, "export_onnx", arguments, quick=True)


def start_predictions(db: Session, subject: Subject, form: Table = "csv") -> Job:
    """For every image that the project has now, each model at its own threshold."""
    project, run = subject.project, subject.run
    models = [[run.teacher_id, run.teacher_threshold]] if run else []
    arguments = {
        "models": [*models, [subject.model.id, subject.threshold]],
        "last_image_id": _last_image_id(db, project),
        "file": subject.file(f"-predictions.{form}"),
    }
    return _start(db, project, "export_predictions", arguments, quick=project.image_count <= _QUICK_IMAGES)


def start_masks(db: Session, project: Project) -> Job:
    """Of the newest extraction, for every image. A condition has no mask."""
    concepts = active_concepts(db, require_extraction(db, project))
    arguments = {
        "concept_ids": [concept.id for concept in concepts if concept.has_mask],
        "last_image_id": _last_image_id(db, project),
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


def _last_image_id(db: Session, project: Project) -> int | None:
    return db.scalar(select(func.max(Image.id)).where(Image.project_id == project.id))


def _start(db: Session, project: Project, kind: str, arguments: dict[str, Any], *, quick: bool) -> Job:
    """The same file is made only once."""
    lock(db, project)
    usable = Job.project_id == project.id, Job.kind == kind, Job.state.in_(("queued", "running", "done"))
    same = (job for job in db.scalars(select(Job).where(*usable)).all() if job.arguments == arguments)
    return next(same, None) or jobs.enqueue(db, kind, project.id, quick=quick, **arguments)
