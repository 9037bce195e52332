"""Makes a concept of what a search found."""

import numpy as np

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import MaskSet
from conceptloop.app.review.shaping import search_result
from conceptloop.worker.concepts import Bench, finish_with_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.masks import load_segmenter, store_segmenter


def run(job: JobContext, mask_set_id: str) -> None:
    job.progress(0, "Finding it in the photos")
    with transaction() as db:
        extraction_id = db.get_one(MaskSet, mask_set_id).extraction_id
        search = search_result(db, db.get_one(Project, job.project_id), mask_set_id)
    bench = Bench.of(job, extraction_id)
    sample = bench.sample(sum(search.found) / sum(search.searched))
    images = bench.images({image.id for image in sample} | set(search.brushed))
    segmenter = load_segmenter(bench.project, mask_set_id)
    progress = bench.step(0, 0.3, "Finding it in the photos")
    masks = np.concatenate(list(segmenter.masks(bench.model, bench.data(images), progress)))
    mask_set = MaskSet.new(extraction_id, "point", [])
    store_segmenter(bench.project, mask_set, segmenter)
    finish_with_concepts(bench, mask_set, images, masks, [1])
