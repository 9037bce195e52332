"""What the jobs that make concepts share."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.projects.pictures import png
from conceptloop.app.projects.records import Image, Model, Project
from conceptloop.app.review import gallery, shaping
from conceptloop.app.review.records import Change, Concept, Extraction, MaskSet, Sighting, mask_set_key
from conceptloop.concepts.effect import Pair, illustrate
from conceptloop.concepts.examples import close_up
from conceptloop.concepts.extraction import describe
from conceptloop.concepts.findings import Finding
from conceptloop.progress import Progress
from conceptloop.reliance.census import SPECK
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, sample_rows
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import load_classifier, load_dataset
from conceptloop.worker.masks import Images, concept_masks, record_masks, write_masks

QUICK_SAMPLE = 256  # images that a person waits for
_CARRIERS = 24  # images with the thing that a sample should hold


@dataclass(frozen=True)
class Bench:
    """An extraction with its model loaded."""

    job: JobContext
    project: Project
    extraction: Extraction
    model: Classifier

    @classmethod
    def of(cls, job: JobContext, extraction_id: int) -> "Bench":
        with transaction() as db:
            project, extraction = db.get_one(Project, job.project_id), db.get_one(Extraction, extraction_id)
            model = db.get_one(Model, extraction.model_id)
        return cls(job, project, extraction, load_classifier(model, job.device))

    def images(self, ids: Iterable[int]) -> Images:
        with transaction() as db:
            return list(db.scalars(select(Image).where(Image.id.in_(list(ids))).order_by(Image.id)))

    def sample(self, commonness: float = 1.0) -> Images:
        """Part of the extraction's sample: training images that have not been removed since.

        The rarer the thing that is looked for, the larger the part.
        """
        with transaction() as db:
            drawn = db.get_one(Extraction, self.extraction.id).sample
            present = select(Image.id).where(Image.of(self.project.id), Image.id.in_(drawn))
            images = self.images(db.scalars(present.where(Image.split == "train")).all())
        limit = max(QUICK_SAMPLE, ceil(_CARRIERS / commonness)) if commonness else len(images)
        return draw_sample(images, limit)

    def data(self, images: Images) -> Dataset:
        return load_dataset(self.project, images)

    def inside(self, images: Images, concepts: Sequence[Concept]) -> np.ndarray:
        """The pixels that any of the concepts covers."""
        return concept_masks(self.job, self.project, images, concepts)[np.arange(len(images))] > 0

    def step(self, start: float, end: float, message: str) -> Progress:
        self.job.progress(start, message)
        return lambda done: self.job.progress(start + done * (end - start), message)


def draw_sample(images: Images, limit: int) -> Images:
    return [images[row] for row in sample_rows(np.array([image.label for image in images]), limit)]


def commonness(concepts: Iterable[Concept]) -> float:
    return max(float(np.mean(concept.finding.share)) for concept in concepts)


def new_concepts(
    bench: Bench, mask_set: MaskSet, images: Images, findings: Mapping[int, Finding]
) -> list[Concept]:
    """Records for `add_concepts`, in the order of the findings."""
    mask_set.specks = {value: SPECK * finding.area for value, finding in findings.items()}
    return [
        Concept(
            project_id=bench.project.id,
            extraction_id=bench.extraction.id,
            mask_set_id=mask_set.id,
            value=value,
            finding=replace(finding, examples=[]),
            sightings=[
                Sighting(images[e.row].id, images[e.row].label, e.box, e.kind) for e in finding.examples
            ],
        )
        for value, finding in findings.items()
    ]


def add_concepts(db: Session, bench: Bench, mask_set: MaskSet, concepts: Sequence[Concept]) -> None:
    """Call it with the project locked."""
    db.add(mask_set)
    db.flush()
    for concept, number in zip(
        concepts, shaping.free_numbers(db, bench.extraction, len(concepts)), strict=True
    ):
        concept.number = number
        db.add(concept)
        db.flush()  # one by one, so that the ids keep the order
    ids = {concept.value: concept.id for concept in concepts}
    for concept in concepts:
        concept.surrounds_id = ids.get(concept.finding.surrounds or 0)


def draw_changes(
    bench: Bench, concepts: Sequence[Concept], images: Images, data: Dataset
) -> list[list[Change]]:
    """Stores each concept's before and after pictures. The concepts share the mask set that `data` holds."""
    pairs = illustrate(bench.model, data, {concept.value: concept.finding for concept in concepts})

    def store(concept: Concept, pair: Pair) -> Change:
        edited = (pair.before != pair.after).any(axis=2)
        box = close_up(edited) if edited.any() else (0.0, 0.0, 1.0, 1.0)
        name = f"{uuid.uuid4().hex}.png"
        storage.put(mask_set_key(bench.project, concept.mask_set_id, name), png(pair.after))
        return Change(images[pair.row].id, name, box, pair.predicted_before, pair.predicted_after)

    return [[store(concept, pair) for pair in pairs[concept.value]] for concept in concepts]


def finish_with_concepts(
    bench: Bench,
    mask_set: MaskSet,
    images: Images,
    masks: np.ndarray,
    values: Sequence[int],
    *,
    seen: int = 0,
    then: Callable[[Session, Sequence[Concept]], None] = lambda db, concepts: None,
) -> None:
    """Measures concepts that a person has shaped, and puts them in the place of their sources.

    `then` runs last in the transaction that adds them.
    """
    job, data = bench.job, bench.data(images).with_masks(masks)
    with transaction() as db:
        extracted = select(Concept.finding).join(MaskSet).where(MaskSet.origin == "extract")
        top = max(
            f.relevance for f in db.scalars(extracted.where(Concept.extraction_id == bench.extraction.id))
        )
        sources = [db.get_one(Concept, concept_id).finding for concept_id in mask_set.sources]
    progress = bench.step(0.3, 0.95, "Trying what it does to the model's decisions")
    findings = describe(bench.model, data, values, top_relevance=top, progress=progress)
    if mask_set.origin == "outside" or not all(source.on_top for source in sources):
        findings = {value: replace(finding, mark=False) for value, finding in findings.items()}
    concepts = new_concepts(bench, mask_set, images, findings)
    for concept, changes in zip(concepts, draw_changes(bench, concepts, images, data), strict=True):
        concept.changes = changes
    rows = write_masks(bench.project, mask_set, images, masks)

    with job.finish() as db:
        shaping.make_way(db, db.get_one(Project, job.project_id), mask_set, concepts, seen)
        add_concepts(db, bench, mask_set, concepts)
        record_masks(db, rows)
        gallery.mask_all(db, bench.extraction)
        job.result = {"mask_set_id": mask_set.id, "concept_ids": [concept.id for concept in concepts]}
        then(db, concepts)
