"""Makes one concept of several."""

import numpy as np

from conceptloop.app.database import transaction
from conceptloop.app.review.records import Concept, MaskSet
from conceptloop.worker.concepts import Bench, commonness, finish_with_concepts
from conceptloop.worker.context import JobContext


def run(job: JobContext, concept_ids: list[int], keep: int | None = None, seen: int = 0) -> None:
    """With `keep`, the others' answers are overruled, as they stood at the rating `seen`."""
    job.progress(0, "Merging the concepts")
    with transaction() as db:
        concepts = [db.get_one(Concept, concept_id) for concept_id in concept_ids]
    bench = Bench.of(job, concepts[0].extraction_id)
    images = bench.sample(commonness(concepts))
    mask_set = MaskSet.merging(bench.extraction.id, concept_ids, keep)
    masks = bench.inside(images, concepts).view(np.uint8)
    finish_with_concepts(bench, mask_set, images, masks, [1], seen=seen)
