"""Finds a model's concepts on a bounded sample, so that the time to review does not grow with the project."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.database import lock, transaction
from conceptloop.app.projects.records import Project
from conceptloop.app.review import gallery
from conceptloop.app.review.records import Concept, Extraction, MaskSet
from conceptloop.concepts.extraction import SAMPLE, extract
from conceptloop.runtime.data import Dataset
from conceptloop.worker import conditions
from conceptloop.worker.concepts import Bench, add_concepts, draw_changes, draw_sample, new_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import project_images
from conceptloop.worker.masks import (
    Images,
    StoredMasks,
    general_network,
    record_masks,
    store_segmenter,
    write_masks,
)

_MATCH_OVERLAP = 0.5  # intersection over union; above a half, no second concept can match as well
_MATCH_IMAGES = 200


def run(job: JobContext, extraction_id: int, mask_all: bool) -> None:
    job.progress(0, "Loading the model")
    bench = Bench.of(job, extraction_id)
    images, data = _reopen(bench) if bench.extraction.ready else _find_concepts(bench)

    # The review is open from here on.
    with transaction() as db:
        concepts = _extracted(db, extraction_id)
    job.progress(0.95, "Drawing before and after pictures")
    drawn = draw_changes(bench, concepts, images, data)
    conditions.finish_extraction(bench, images, data)
    with job.finish() as db:
        for concept, changes in zip(concepts, drawn, strict=True):
            db.get_one(Concept, concept.id).changes = changes
        if mask_all:
            gallery.mask_all(db, bench.extraction)
        job.result = {"extraction_id": extraction_id}


def _extracted(db: Session, extraction_id: int) -> list[Concept]:
    query = (
        select(Concept)
        .join(MaskSet)
        .where(Concept.extraction_id == extraction_id, MaskSet.origin == "extract")
    )
    return list(db.scalars(query.order_by(Concept.id)))


def _reopen(bench: Bench) -> tuple[Images, Dataset]:
    """An earlier attempt got as far as opening the review."""
    images = bench.sample(commonness=0)
    with transaction() as db:
        concepts = _extracted(db, bench.extraction.id)
    masks = StoredMasks(bench.project, [image.id for image in images], concepts, [c.value for c in concepts])
    return images, bench.data(images).with_masks(masks)


def _find_concepts(bench: Bench) -> tuple[Images, Dataset]:
    job = bench.job
    with transaction() as db:  # the held-out images must play no part in what gets flagged
        images = draw_sample(project_images(db, job.project_id, split="train"), SAMPLE)
        val = project_images(db, job.project_id, split="val")
    data = bench.data(images)
    progress = bench.step(0.02, 0.9, "Finding concepts, and trying what each does")
    general = general_network() if bench.extraction.general else None
    if general:
        general.weights()  # a failed download is told before the work
    count = bench.extraction.count
    found = extract(bench.model, data, val=bench.data(val), count=count, general=general, progress=progress)

    job.progress(0.9, "Saving the concepts")
    mask_set = MaskSet.new(bench.extraction.id, "extract", [])
    located = {concept: finding for concept, finding in found.findings.items() if not finding.condition}
    concepts = new_concepts(bench, mask_set, images, located)
    store_segmenter(bench.project, mask_set, found.segmenter)
    rows = write_masks(bench.project, mask_set, images, found.masks)
    _carry_names(bench, concepts, images, found.masks)
    with job.transaction() as db:
        lock(db, db.get_one(Project, job.project_id))
        add_concepts(db, bench, mask_set, concepts)
        add_concepts(db, bench, *conditions.new_condition_concepts(bench, images, found.findings))
        record_masks(db, rows)
        extraction = db.get_one(Extraction, bench.extraction.id)
        extraction.ready, extraction.sample = True, [image.id for image in images]
    return images, data.with_masks(found.masks)


def _carry_names(bench: Bench, concepts: Sequence[Concept], images: Images, masks: np.ndarray) -> None:
    """Gives each concept the name of the earlier one that covers the same pixels. The newest name wins."""
    with transaction() as db:
        query = select(Concept).where(
            Concept.project_id == bench.project.id, ~Concept.retired, Concept.name != ""
        )
        named = [concept for concept in db.scalars(query.order_by(Concept.id)) if concept.has_mask]
    rows = np.linspace(0, len(images) - 1, min(len(images), _MATCH_IMAGES)).astype(int)
    images, masks = [images[row] for row in rows], masks[rows]
    areas = np.bincount(masks.ravel(), minlength=256)
    for earlier in named:
        inside = bench.inside(images, [earlier])
        shared = np.bincount(masks[inside], minlength=256)
        overlap = shared / np.maximum(areas + inside.sum() - shared, 1)
        for concept in concepts:
            if overlap[concept.value] > _MATCH_OVERLAP:
                concept.name = concept.carried_name = earlier.name
