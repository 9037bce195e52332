"""Makes a concept of what a search found or, if that is the subject, of everything else."""

from functools import partial

import numpy as np

from conceptloop.app.database import transaction
from conceptloop.app.pointing.service import search_result
from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import MaskSet
from conceptloop.worker.concepts import Bench, finish_with_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.masks import load_segmenter, store_segmenter
from conceptloop.worker.pointing import name_and_flag


def run(job: JobContext, mask_set_id: str, name: str = "", flagged_by: int | None = None) -> None:
    job.progress(0, "Finding it in the photos")
    with transaction() as db:
        extraction_id = db.get_one(MaskSet, mask_set_id).extraction_id
        search = search_result(db, db.get_one(Project, job.project_id), mask_set_id)
    bench = Bench.of(job, extraction_id)
    sample = bench.sample(sum(search.found) / sum(search.searched))
    images = bench.images({image.id for image in sample} | set(search.brushed))
    images = [image for image in images if image.split == "train"]
    segmenter = load_segmenter(bench.project, mask_set_id)
    segmenter = segmenter.inverted() if search.subject else segmenter
    progress = bench.step(0, 0.3, "Finding it in the photos")
    masks = np.concatenate(list(segmenter.masks(bench.model, bench.data(images), progress)))
    mask_set = MaskSet.new(extraction_id, "outside" if search.subject else "point", [])
    store_segmenter(bench.project, mask_set, segmenter)
    then = partial(name_and_flag, name=name, flagged_by=flagged_by)
    finish_with_concepts(bench, mask_set, images, masks, [1], then=then)
