"""Makes a concept of the user's masks. They are used as they are, and the other images' are learned."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.pointing.brought import Reader, pair
from conceptloop.app.pointing.schemas import Brought
from conceptloop.app.pointing.service import HELD_OUT
from conceptloop.app.projects.requests import Source
from conceptloop.app.review.records import Concept, MaskSet
from conceptloop.concepts.outlines import AROUND, THING
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.subject import MOST_OUTLINES, learn_thing, snap_boxes
from conceptloop.images.sources import File
from conceptloop.progress import Progress, silent
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import chunks
from conceptloop.worker.concepts import Bench, draw_sample, finish_with_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.importing import discard, open_files, release_uploads
from conceptloop.worker.loading import project_images
from conceptloop.worker.masks import Images, general_network, record_masks, store_segmenter, write_masks
from conceptloop.worker.pointing import name_and_flag

_CHUNK = 64  # images


def run(
    job: JobContext,
    extraction_id: int,
    source: dict[str, Any],
    outside: bool,
    category: str | None,
    general: bool,
    name: str,
    flagged_by: int | None,
) -> None:
    job.progress(0, "Reading the masks")
    bench, place = Bench.of(job, extraction_id), Source(**source)
    project, mask_set = bench.project, MaskSet.new(extraction_id, "outside" if outside else "brought", [])
    with transaction() as db:
        images = project_images(db, project.id)
    with _opened(place) as files:
        by_path: dict[str, Any] = {image.path: image for image in images}
        readers = pair(files, by_path, project.teacher.spec.framing, category)
        given = [image for image in images if image.path in readers]
        boxes, shown = _look_through(given, readers, bench.step(0, 0.05, "Reading the masks"))
        job.progress(0.05, "Learning to find it in other photos")
        taught, segmenter = _learn(bench, given, shown, readers, general)
        masker = _Masker(bench, readers, segmenter, outside)

        sample = bench.sample(len(shown) / len(given))
        sample = bench.images({image.id for image in [*sample, *taught]})
        masks = masker.masks(sample, bench.step(0.1, 0.2, "Finding it in the photos"))
        if not masks.any():
            raise Refusal("The masks cover their photos whole, so there is nothing outside them.")
        mask_set.specks = {1: Census.of(bench.data(sample).with_masks(masks)).least_area([1])}
        measured = {image.id for image in sample}
        rest, rows = [image for image in given if image.id not in measured], []
        progress = bench.step(0.2, 0.3, "Saving the masks")
        for part in chunks(len(rest), _CHUNK):
            chunk = [rest[row] for row in part]
            rows += write_masks(project, mask_set, chunk, masker.masks(chunk))
            progress(part[-1] / len(rest))
    store_segmenter(project, mask_set, segmenter.inverted() if outside else segmenter)
    served: list[str] = []

    def then(db: Session, concepts: Sequence[Concept]) -> None:
        record_masks(db, rows)
        served.extend(release_uploads(db, place))
        counts = {"masks": len(given) - boxes, "boxes": boxes, "learned": len(images) - len(given)}
        job.result = Brought(concept_id=concepts[0].id, **counts).model_dump()
        name_and_flag(db, concepts, name, flagged_by)

    finish_with_concepts(bench, mask_set, sample, masks, [1], then=then)
    discard(served)


@contextmanager
def _opened(source: Source) -> Iterator[list[File]]:
    if source.path and (path := Path(source.path)).suffix.lower() == ".json" and path.is_file():
        yield [File(path.name, path.stat().st_size, path.read_bytes)]
        return
    with open_files(source) as files:
        yield files


def _look_through(given: Images, readers: Mapping[str, Reader], progress: Progress) -> tuple[int, set[int]]:
    """How many have boxes, and the ids of those that show the thing. A bad mask is found before any work."""
    boxes, shown = 0, set()
    for done, image in enumerate(given, 1):
        outline = readers[image.path]()
        boxes += bool((outline == AROUND).any())
        shown |= {image.id} if (outline > 0).any() else set()
        progress(done / len(given))
    if not shown:
        raise Refusal("Every mask is empty in the part of its photo that the model sees.")
    return boxes, shown


def _learn(
    bench: Bench, given: Images, shown: set[int], readers: Mapping[str, Reader], general: bool
) -> tuple[Images, Segmenter]:
    """The images with the thing that were learned from, and the result."""
    training = [image for image in given if image.split == "train"]
    having = draw_sample([image for image in training if image.id in shown], MOST_OUTLINES)
    lacking = draw_sample([image for image in training if image.id not in shown], MOST_OUTLINES // 2)
    if not having:
        raise Refusal(f"Only held-out photos have a mask. {HELD_OUT} Add masks for a few training photos.")
    taught = {image.id for image in [*having, *lacking]}
    images = bench.images(taught | {image.id for image in bench.sample()})
    outlines = {row: readers[image.path]() for row, image in enumerate(images) if image.id in taught}
    network = general_network() if general else None
    return having, learn_thing(bench.model, bench.data(images), outlines, general=network)


@dataclass(frozen=True)
class _Masker:
    bench: Bench
    readers: Mapping[str, Reader]
    segmenter: Segmenter
    outside: bool

    def masks(self, images: Images, progress: Progress = silent) -> np.ndarray:
        outlines = {row: read() for row, image in enumerate(images) if (read := self.readers.get(image.path))}
        masks = np.zeros((len(images), *self.bench.project.size), bool)
        if rows := [
            row for row in range(len(images)) if row not in outlines or (outlines[row] == AROUND).any()
        ]:
            data = self.bench.data([images[row] for row in rows])
            masks[rows] = np.concatenate(list(self.segmenter.masks(self.bench.model, data, progress))) > 0
        for row, outline in outlines.items():
            masks[row] = (outline == THING) | snap_boxes(outline, masks[row])
        return (masks ^ self.outside).view(np.uint8)
