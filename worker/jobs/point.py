"""Learns what was brushed or outlined, and searches a sample of the images for it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from conceptloop.app import storage
from conceptloop.app.pointing.schemas import Hit, NewSearch, SearchOut
from conceptloop.app.pointing.service import SEARCH_FILE
from conceptloop.app.pointing.strokes import draw
from conceptloop.app.projects.records import Project
from conceptloop.app.review.concepts import masks_address
from conceptloop.app.review.records import MaskSet, mask_set_key
from conceptloop.concepts.examples import close_up
from conceptloop.concepts.outlines import AROUND, NOT, exact
from conceptloop.concepts.refine import point
from conceptloop.concepts.subject import learn_subject
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import take_turns
from conceptloop.worker.concepts import Bench
from conceptloop.worker.context import JobContext
from conceptloop.worker.masks import general_network, read_mask, record_masks, store_segmenter, write_masks

_SHOWN = 8  # of each kind
_TYPICAL = 4


def run(job: JobContext, extraction_id: int, search: dict[str, Any]) -> None:
    job.progress(0, "Learning what you showed")
    bench, wanted = Bench.of(job, extraction_id), NewSearch.model_validate(search)
    said = outlines_of(bench.project, wanted)
    images = bench.images({image.id for image in bench.sample()} | said.keys())
    held_out = [image.id for image in images if image.split != "train"]
    if said.keys() <= set(held_out):  # queued by version 0.1, which allowed that
        held_out = []
    images = [image for image in images if image.id not in held_out]
    data = bench.data(images)
    outlines = {row: said[image.id] for row, image in enumerate(images) if image.id in said}
    if wanted.subject:
        general = general_network() if wanted.general else None
        segmenter = learn_subject(bench.model, data, outlines, general=general)
    else:
        segmenter = point(bench.model, data, outlines)

    progress = bench.step(0.3, 1, "Searching the photos")
    masks = np.concatenate(list(segmenter.masks(bench.model, data, progress)))
    census = Census.of(data.with_masks(masks))
    found, unsaid = census.carriers([1]), np.array([image.id not in said for image in images])
    ranked = _oddest_first(census, masks, np.flatnonzero(found & unsaid))
    misses = take_turns(np.flatnonzero(~found & unsaid), data.labels)[:_SHOWN]
    odd, others = ranked[:_SHOWN].tolist(), ranked[_SHOWN:]
    typical = others[len(others) // 2 :][:_TYPICAL].tolist() if wanted.subject else []
    snapped = list(outlines) if wanted.subject else []

    mask_set, shown = MaskSet.new(extraction_id, "search", []), odd + typical + snapped
    store_segmenter(bench.project, mask_set, segmenter)
    rows = write_masks(bench.project, mask_set, [images[row] for row in shown], masks[shown])
    address, classes = masks_address(job.project_id, mask_set.id), len(bench.project.classes)

    def hits(rows: Iterable[int]) -> list[Hit]:
        return [_hit(images[row].id, images[row].label, masks[row], address) for row in rows]

    result = SearchOut(
        mask_set_id=mask_set.id,
        searched=np.bincount(data.labels, minlength=classes).tolist(),
        found=np.bincount(data.labels[found], minlength=classes).tolist(),
        hits=hits(odd),
        misses=[images[row].id for row in misses],
        brushed=sorted({stroke.image_id for stroke in wanted.strokes}.difference(held_out)),
        subject=wanted.subject,
        typical=hits(typical),
        snapped=hits(snapped),
        held_out=held_out,
    )
    storage.put(mask_set_key(bench.project, mask_set.id, SEARCH_FILE), result.model_dump_json().encode())
    with job.finish() as db:
        db.add(mask_set)
        db.flush()
        record_masks(db, rows)
        job.result = {"mask_set_id": mask_set.id, "concept_ids": []}


def outlines_of(project: Project, search: NewSearch) -> dict[int, np.ndarray]:
    """By image id."""
    outlines = {}
    brushed = {stroke.image_id for stroke in search.strokes}
    for said in search.corrections:
        found = read_mask(project, said.mask_set_id, said.image_id).astype(np.int8)
        if not said.correct:
            outlines[said.image_id] = np.full(project.size, NOT, np.int8)
        elif search.subject:
            outlines[said.image_id] = found * AROUND if said.image_id in brushed else exact(found)
        else:
            outlines[said.image_id] = found
    for image_id in brushed:
        strokes = [stroke for stroke in search.strokes if stroke.image_id == image_id]
        earlier = outlines.get(image_id, np.zeros(project.size, np.int8)).clip(min=0)
        outlines[image_id] = draw(strokes, earlier)
    return outlines


def _oddest_first(census: Census, masks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A find of an unusual size or raggedness, or in a class that rarely has it, is likeliest to be wrong."""
    if not len(rows):
        return rows
    borders = sum((np.diff(masks[rows], axis=axis) != 0).sum((1, 2)) for axis in (1, 2)) + 1
    areas = census.area([1])[rows]
    raggedness = np.log(borders / np.sqrt(areas))
    oddness = abs(np.log(areas / census.usual_area([1]))) + 2 * (raggedness - np.median(raggedness)).clip(0)
    return take_turns(rows[np.argsort(-oddness, kind="stable")], census.labels)


def _hit(image_id: int, label: int, mask: np.ndarray, address: str) -> Hit:
    box = close_up(mask > 0) if mask.any() else (0.0, 0.0, 1.0, 1.0)
    return Hit(image_id=image_id, label=label, box=box, mask=f"{address}/{image_id}")
