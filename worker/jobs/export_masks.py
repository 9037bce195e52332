"""Packs a zip with one palette PNG for each image, whose pixel values are concept ids."""

import colorsys
import io
import tempfile
import uuid
import zipfile

import numpy as np
import PIL.Image

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import Concept
from conceptloop.app.settings import settings
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import project_images
from conceptloop.worker.masks import StoredMasks, make_missing

_GOLDEN = 0.618  # of a turn between hues, so that neighbouring ids look unlike
_COLOURS = [(0.0, 0.0, 0.0), *(colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.7, 0.95) for number in range(255))]
_PALETTE = bytes(round(255 * value) for colour in _COLOURS for value in colour)


def run(job: JobContext, concept_ids: list[int], last_image_id: int, file: str) -> None:
    with transaction() as db:
        project = db.get_one(Project, job.project_id)
        images = project_images(db, project.id, last_image_id=last_image_id)
        concepts = [db.get_one(Concept, concept_id) for concept_id in concept_ids]
    concepts.sort(key=lambda concept: concept.finding.on_top)
    make_missing(
        job, project, images, concepts, lambda share: job.progress(0.8 * share, "Finding the concepts")
    )
    masks = StoredMasks(project, [image.id for image in images], concepts, [each.number for each in concepts])
    key = f"{project.prefix}exports/{uuid.uuid4().hex}/masks.zip"
    with tempfile.TemporaryFile(dir=settings().home) as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for row, image in enumerate(images):
                job.progress(0.8 + 0.2 * row / len(images), f"Making {file}")
                archive.writestr(f"{image.path}.png", _palette_png(masks[np.array([row])][0]))
        packed.seek(0)
        storage.put(key, packed)
    with job.finish():
        job.result = {"key": key}


def _palette_png(mask: np.ndarray) -> bytes:
    picture, file = PIL.Image.fromarray(mask), io.BytesIO()
    picture.putpalette(_PALETTE)
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
