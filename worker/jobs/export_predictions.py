"""Writes a table of what a teacher and its student say of every image."""

import uuid
from functools import partial

from scipy.special import softmax

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.exports.tables import PredictionRow, as_file
from conceptloop.app.projects.records import Model, Project
from conceptloop.check.evidence import Answers
from conceptloop.progress import stage
from conceptloop.runtime.data import predict
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import load_classifier, load_dataset, project_images


def run(job: JobContext, models: list[tuple[int, float]], last_image_id: int, file: str) -> None:
    """`models` has the id and the threshold of the teacher and, if there is one, of the student."""
    with transaction() as db:
        project = db.get_one(Project, job.project_id)
        images = project_images(db, project.id, last_image_id=last_image_id)
        records = [db.get_one(Model, model_id) for model_id, _ in models]
    data, classes = load_dataset(project, images), project.classes
    rows: list[dict] = [
        {"file": each.path, "split": each.split, "label": classes[each.label]} for each in images
    ]
    report = partial(job.progress, message=f"Making {file}")
    for at, (record, (_, threshold)) in enumerate(zip(records, models, strict=True)):
        progress = stage(report, at / len(models), (at + 1) / len(models))
        chances = softmax(predict(load_classifier(record, job.device), data, progress), axis=1)
        answers = Answers(chances.argmax(1).tolist(), chances[:, 1].tolist() if len(classes) == 2 else None)
        role = ("teacher", "student")[at]
        for row, said, shares in zip(rows, answers.decide(threshold), chances, strict=True):
            row |= {role: classes[said], f"{role}_probability": round(float(shares[said]), 6)}
    key = f"{project.prefix}exports/{uuid.uuid4().hex}/predictions"
    storage.put(key, as_file(file, PredictionRow, [PredictionRow(**row) for row in rows]))
    with job.finish():
        job.result = {"key": key}
