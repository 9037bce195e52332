"""Splits a concept in two."""

import numpy as np

from conceptloop.app.database import transaction
from conceptloop.app.review.records import Concept, MaskSet
from conceptloop.concepts.refine import split
from conceptloop.errors import Refusal
from conceptloop.worker.concepts import Bench, commonness, finish_with_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.masks import store_segmenter


def run(job: JobContext, concept_id: int) -> None:
    job.progress(0, "Looking for two things in this concept")
    with transaction() as db:
        concept = db.get_one(Concept, concept_id)
    bench = Bench.of(job, concept.extraction_id)
    images = bench.sample(commonness([concept]))
    data, inside = bench.data(images), bench.inside(images, [concept])
    segmenter = split(bench.model, data.with_masks(inside.view(np.uint8)), 1)

    progress = bench.step(0.1, 0.3, "Telling them apart")
    masks = np.concatenate(list(segmenter.masks(bench.model, data, progress))) * inside
    values = [value for value in range(1, segmenter.count + 1) if (masks == value).any()]
    if len(values) < 2:
        raise Refusal("To the model this concept looks the same everywhere. Try “Point at it” instead.")
    mask_set = MaskSet.new(concept.extraction_id, "split", [concept.id])
    store_segmenter(bench.project, mask_set, segmenter)
    finish_with_concepts(bench, mask_set, images, masks, values)
