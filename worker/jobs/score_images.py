"""Gives the teacher's prediction to the images that an import did not score."""

from functools import partial

from sqlalchemy import update

from conceptloop.app.database import lock, transaction
from conceptloop.app.projects.photos import recount
from conceptloop.app.projects.records import Image, Project
from conceptloop.progress import stage
from conceptloop.runtime.data import predict
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import load_classifier, load_dataset, project_images

_AT_ONCE = 512  # each lot is saved by itself, so a job that is cut off loses no more


def run(job: JobContext) -> None:
    with transaction() as db:
        project = db.get_one(Project, job.project_id)
        images = [image for image in project_images(db, project.id) if image.predicted is None]
    model = load_classifier(project.teacher, job.device)
    report = partial(job.background_progress, message=f"Scoring {len(images):,} images")
    for start in range(0, len(images), _AT_ONCE):
        lot = images[start : start + _AT_ONCE]
        progress = stage(report, start / len(images), (start + len(lot)) / len(images))
        labels = predict(model, load_dataset(project, lot), progress).argmax(1).tolist()
        with job.transaction() as db:
            db.execute(
                update(Image),
                [{"id": row.id, "predicted": label} for row, label in zip(lot, labels, strict=True)],
            )
    with job.finish() as db:
        project = db.get_one(Project, project.id)
        lock(db, project)
        recount(db, project)
        job.result = {"images": len(images)}
