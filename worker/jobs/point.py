"""Point at it: learns what was brushed, and searches a sample of the images for it."""

from typing import Any

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw

from conceptloop.app import storage
from conceptloop.app.projects.records import Project
from conceptloop.app.review.concepts import masks_address
from conceptloop.app.review.records import MaskSet, mask_set_key
from conceptloop.app.review.schemas import Hit, NewSearch, SearchOut
from conceptloop.app.review.shaping import SEARCH_FILE
from conceptloop.concepts.examples import close_up
from conceptloop.concepts.refine import point
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import take_turns
from conceptloop.worker.concepts import Bench
from conceptloop.worker.context import JobContext
from conceptloop.worker.masks import read_mask, record_masks, store_segmenter, write_masks

_HITS = 8
_MISSES = 8
_FINE = 4  # strokes are drawn this many times larger, then shrunk: a brush may be thinner than a pixel


def run(job: JobContext, extraction_id: int, search: dict[str, Any]) -> None:
    job.progress(0, "Learning what you brushed")
    bench, wanted = Bench.of(job, extraction_id), NewSearch.model_validate(search)
    marks = marks_of(bench.project, wanted)
    images = bench.images({image.id for image in bench.sample()} | marks.keys())
    data, row_of = bench.data(images), {image.id: row for row, image in enumerate(images)}
    segmenter = point(bench.model, data, {row_of[image_id]: mark for image_id, mark in marks.items()})

    masks = np.concatenate(
        list(segmenter.masks(bench.model, data, bench.step(0.3, 1, "Searching the photos")))
    )
    census = Census.of(data.with_masks(masks))
    found, unmarked = census.carriers([1]), np.array([image.id not in marks for image in images])
    hits = _oddest_first(census, np.flatnonzero(found & unmarked))[:_HITS]
    misses = take_turns(np.flatnonzero(~found & unmarked), data.labels)[:_MISSES]

    mask_set = MaskSet.new(extraction_id, "search", [])
    store_segmenter(bench.project, mask_set, segmenter)
    rows = write_masks(bench.project, mask_set, [images[row] for row in hits], masks[hits])
    address, classes = masks_address(job.project_id, mask_set.id), len(bench.project.classes)
    result = SearchOut(
        mask_set_id=mask_set.id,
        searched=np.bincount(data.labels, minlength=classes).tolist(),
        found=np.bincount(data.labels[found], minlength=classes).tolist(),
        hits=[_hit(images[row].id, images[row].label, masks[row], address) for row in hits],
        misses=[images[row].id for row in misses],
        brushed=sorted({stroke.image_id for stroke in wanted.strokes}),
    )
    storage.put(mask_set_key(bench.project, mask_set.id, SEARCH_FILE), result.model_dump_json().encode())
    with job.finish() as db:
        db.add(mask_set)
        db.flush()
        record_masks(db, rows)
        job.result = {"mask_set_id": mask_set.id, "concept_ids": []}


def marks_of(project: Project, search: NewSearch) -> dict[int, np.ndarray]:
    """Per image id: 1 where the thing is, -1 where it is not, 0 where nobody said."""
    marks = {
        said.image_id: read_mask(project, said.mask_set_id, said.image_id).astype(np.int8)
        if said.correct
        else np.full(project.size, -1, np.int8)
        for said in search.corrections
    }
    height, width = (_FINE * side for side in project.size)
    for image_id in {stroke.image_id for stroke in search.strokes}:
        sheet = Picture.new("L", (width, height))
        pen = ImageDraw.Draw(sheet)
        for stroke in (stroke for stroke in search.strokes if stroke.image_id == image_id):
            points, radius = (
                [(x * width, y * height) for x, y in stroke.points],
                max(stroke.radius * width, _FINE),
            )
            pen.line(points, fill=255, width=round(2 * radius))
            for centre in points:
                pen.circle(centre, radius, fill=255)
        marks[image_id] = (np.asarray(sheet.reduce(_FINE)) > 127).astype(np.int8)
    return marks


def _oddest_first(census: Census, rows: np.ndarray) -> np.ndarray:
    """A find of an unusual size, or in a class that rarely has it, is the likeliest to be wrong."""
    oddness = abs(np.log(census.area([1])[rows] / census.usual_area([1])))
    return take_turns(rows[np.argsort(-oddness, kind="stable")], census.labels)


def _hit(image_id: int, label: int, mask: np.ndarray, address: str) -> Hit:
    return Hit(image_id=image_id, label=label, box=close_up(mask > 0), mask=f"{address}/{image_id}")
