"""Makes an extraction's missing masks: of one image that somebody has opened, or of all."""

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.service import active_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import project_images
from conceptloop.worker.masks import make_missing


def run(job: JobContext, extraction_id: int, image_id: int | None) -> None:
    message = "Finding the concepts in " + ("every image" if image_id is None else "this photo")
    job.progress(0, message)
    with transaction() as db:
        project = db.get_one(Project, job.project_id)
        concepts = active_concepts(db, db.get_one(Extraction, extraction_id))
        images = project_images(db, project.id) if image_id is None else [db.get_one(Image, image_id)]
    progress = job.background_progress if image_id is None else job.progress
    make_missing(job, project, images, concepts, lambda done: progress(done, message))
    with job.finish():
        job.result = {}
