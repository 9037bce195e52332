"""Label pictures: making those that are missing, storing them, and reading them back."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image as Picture
from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image, Model, Project
from conceptloop.app.review.records import (
    MAX_NUMBER,
    Concept,
    Extraction,
    Mask,
    MaskSet,
    mask_key,
    mask_set_key,
)
from conceptloop.app.review.service import active_concepts
from conceptloop.app.settings import settings
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.errors import Refusal
from conceptloop.progress import Progress, silent, stage
from conceptloop.runtime.data import Dataset, Rows
from conceptloop.worker import cache
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import ImageRow, load_classifier, load_dataset

Images = Sequence[Image | ImageRow]

SEGMENTER_FILE = "segmenter.safetensors"
_CHUNK_PIXELS = 1 << 25  # of the masks that are made, stored and recorded together
_CHUNK_IMAGES = 2048
_WRITERS = 8  # on S3 a write is mostly waiting


@dataclass(frozen=True)
class StoredMasks:
    """Reads label pictures on demand and lays the concepts down in order, each as its entry in `values`."""

    project: Project
    image_ids: Sequence[int]
    concepts: Sequence[Concept]
    values: Sequence[int]

    def __len__(self) -> int:
        return len(self.image_ids)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        # One look-up per mask set gives each pixel its concept's place in the order, and the last place wins.
        places: dict[str, np.ndarray] = {}
        for place, concept in enumerate(self.concepts, 1):
            if concept.has_mask:
                places.setdefault(concept.mask_set_id, np.zeros(256, np.uint8))[concept.value] = place
        masks = np.zeros((len(rows), *self.project.size), np.uint8)
        for mask, row in zip(masks, rows, strict=True):
            for mask_set_id, table in places.items():
                np.maximum(
                    mask, table.take(read_mask(self.project, mask_set_id, self.image_ids[row])), out=mask
                )
        return np.array([0, *self.values], np.uint8).take(masks)


def read_mask(project: Project, mask_set_id: str, image_id: int) -> np.ndarray:
    return np.asarray(Picture.open(io.BytesIO(cache.read(mask_key(project, mask_set_id, image_id)))))


def concept_masks(
    job: JobContext,
    project: Project,
    images: Images,
    concepts: Sequence[Concept],
    progress: Progress = silent,
) -> Rows:
    """A pixel is 1 + its concept's index, or 0. Where concepts overlap, the later one wins."""
    if len(concepts) > MAX_NUMBER:
        raise Refusal(f"At most {MAX_NUMBER} concepts can be used at once. Lift some of the earlier flags.")
    make_missing(job, project, images, concepts, progress)
    return StoredMasks(project, [image.id for image in images], concepts, range(1, len(concepts) + 1))


def regions_in(
    job: JobContext, project: Project, extraction: Extraction, data: Dataset
) -> list[tuple[Concept, np.ndarray]]:
    """Each active concept with its pixels, `[N, H, W]`, in a few pictures that are not the project's."""
    with transaction() as db:
        concepts = active_concepts(db, extraction)
    labels: dict[str, np.ndarray] = {}

    def region(concept: Concept) -> np.ndarray:
        if concept.mask_set_id not in labels:
            sources = [region(source) for source in _sources_of(concept.mask_set)]
            inside = np.any(sources, axis=0) if sources else None
            labels[concept.mask_set_id] = _Recipe(job, project, concept.mask_set).apply(data, inside)
        return labels[concept.mask_set_id] == concept.value

    concepts.sort(key=lambda concept: concept.finding.on_top)
    return [(concept, region(concept)) for concept in concepts if concept.has_mask]


def make_missing(
    job: JobContext,
    project: Project,
    images: Images,
    concepts: Sequence[Concept],
    progress: Progress = silent,
) -> None:
    """Records each chunk as it goes, so a job that is cut off does not start again."""
    mask_sets = list(
        {concept.mask_set_id: concept.mask_set for concept in concepts if concept.has_mask}.values()
    )
    for done, mask_set in enumerate(mask_sets):
        share = stage(progress, done / len(mask_sets), (done + 1) / len(mask_sets))
        missing = _missing(mask_set, images)
        if not missing:
            continue
        recipe, sources = _Recipe(job, project, mask_set), _sources_of(mask_set)
        earlier = _relabelled(mask_set)
        size = min(_CHUNK_IMAGES, max(1, _CHUNK_PIXELS // (project.size[0] * project.size[1])))
        for start in range(0, len(missing), size):
            chunk = missing[start : start + size]
            inside = (
                concept_masks(job, project, chunk, sources)[np.arange(len(chunk))] > 0 if sources else None
            )
            part = stage(share, start / len(missing), (start + len(chunk)) / len(missing))
            masks = recipe.apply(load_dataset(project, chunk), inside, part)
            for row, image in enumerate(chunk):
                if image.sha256 in earlier:
                    masks[row] = read_mask(project, mask_set.id, earlier[image.sha256])
            rows = write_masks(project, mask_set, chunk, masks)
            with job.transaction() as db:
                record_masks(db, rows)


def _missing(mask_set: MaskSet, images: Images) -> Images:
    ids = [image.id for image in images]
    stored = select(Mask.image_id).where(Mask.mask_set_id == mask_set.id)
    with transaction() as db:
        have = set(db.scalars(stored.where(Mask.image_id.between(min(ids, default=0), max(ids, default=0)))))
    return [image for image in images if image.id not in have]


def _relabelled(mask_set: MaskSet) -> dict[str, int]:
    """By digest, the former ids of photos that got a new one. A brought mask cannot be made again."""
    ended = select(Image.sha256, Image.id).join(Mask).where(Image.ended_by.is_not(None))
    with transaction() as db:
        return {row.sha256: row.id for row in db.execute(ended.where(Mask.mask_set_id == mask_set.id))}


def _sources_of(mask_set: MaskSet) -> list[Concept]:
    with transaction() as db:
        return [db.get_one(Concept, concept_id) for concept_id in mask_set.sources]


class _Recipe:
    def __init__(self, job: JobContext, project: Project, mask_set: MaskSet) -> None:
        self.parts = None
        if mask_set.origin != "merge":
            with transaction() as db:
                model = db.get_one(Model, db.get_one(Extraction, mask_set.extraction_id).model_id)
            self.parts = load_segmenter(project, mask_set.id), load_classifier(model, job.device)

    def apply(self, data: Dataset, inside: np.ndarray | None, progress: Progress = silent) -> np.ndarray:
        if self.parts is None:
            return np.asarray(inside, np.uint8)
        segmenter, model = self.parts
        labels = np.concatenate(list(segmenter.masks(model, data, progress)))
        return labels if inside is None else labels * inside


def load_segmenter(project: Project, mask_set_id: str) -> Segmenter:
    return Segmenter.from_bytes(
        cache.read(mask_set_key(project, mask_set_id, SEGMENTER_FILE)), general_network()
    )


class _CachedPasses:
    get, put = staticmethod(cache.recall), staticmethod(cache.remember)


def general_network() -> GeneralNetwork:
    """Only what somebody asked to be outlined with it ever runs it, so it may be downloaded."""
    return GeneralNetwork(settings().general_weights, download=True, passes=_CachedPasses())


def store_segmenter(project: Project, mask_set: MaskSet, segmenter: Segmenter) -> None:
    storage.put(mask_set_key(project, mask_set.id, SEGMENTER_FILE), segmenter.to_bytes())


def write_masks(
    project: Project, mask_set: MaskSet, images: Images, masks: np.ndarray
) -> list[dict[str, Any]]:
    """Stores the label pictures, and gives the rows for `record_masks`."""

    def write(image: Image | ImageRow, mask: np.ndarray) -> dict[str, Any]:
        file = io.BytesIO()
        picture = Picture.fromarray(mask)
        picture.save(file, "PNG", compress_level=1)
        storage.put(mask_key(project, mask_set.id, image.id), file.getvalue())
        pixels = picture.histogram()
        present = sum(
            1 << value for value, speck in mask_set.specks.items() if pixels[value] > speck * mask.size
        )
        return {"mask_set_id": mask_set.id, "image_id": image.id, "present": present}

    with ThreadPoolExecutor(_WRITERS) as writers:
        return list(writers.map(write, images, masks))


def record_masks(db: Session, rows: list[dict[str, Any]]) -> None:
    """Another job may have made some of the same masks in the meantime."""
    dialect = postgresql if db.get_bind().dialect.name == "postgresql" else sqlite
    if rows:
        db.execute(dialect.insert(Mask).on_conflict_do_nothing(), rows)
