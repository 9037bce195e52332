"""Turns a student into an ONNX file."""

import uuid

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Model, Project
from conceptloop.models.onnx import to_onnx
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import load_classifier


def run(job: JobContext, model_id: int, metadata: dict[str, str], file: str) -> None:
    job.progress(0.1, f"Making {file}")
    with transaction() as db:
        project, model = db.get_one(Project, job.project_id), db.get_one(Model, model_id)
    key = f"{project.prefix}exports/{uuid.uuid4().hex}/model.onnx"
    storage.put(key, to_onnx(load_classifier(model, "cpu").network, model.spec, metadata))
    with job.finish():
        job.result = {"key": key}
