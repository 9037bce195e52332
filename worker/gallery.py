"""The pictures on a run's results page and in its report."""

from uuid import uuid4

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from conceptloop.app import storage
from conceptloop.app.review.records import Concept
from conceptloop.app.runs.pictures import TILE, jpeg
from conceptloop.app.runs.records import Gallery, Maps, Pair, picture_key
from conceptloop.check.checking import Checked, CheckPair
from conceptloop.concepts.findings import Box
from conceptloop.reliance.importance import sensitivity_maps
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import sample_rows, take_turns
from conceptloop.worker.context import JobContext
from conceptloop.worker.judging import Inputs, Loaded
from conceptloop.worker.masks import concept_masks

_WHOLE = (0.0, 0.0, 1.0, 1.0)
_OUTLINE = "#ffc247"
_OUTLINE_ON_HEAT = "#7df3ff"
_MAPS = 4
_SEARCHED = 64  # held-out pictures among which those for the maps are chosen


class Painter:
    def __init__(self, job: JobContext, inputs: Inputs, loaded: Loaded) -> None:
        self._job, self._inputs, self._project = job, inputs, inputs.project
        self._images, self._data, self._held_out = loaded.images, loaded.data, loaded.rows["test"]
        self._row_of = {image.id: row for row, image in enumerate(loaded.images)}
        self._folder, self._stored = uuid4().hex, 0

    def gallery(self, checked: Checked, models: tuple[Classifier, Classifier] | None = None) -> Gallery:
        """With the teacher and the student as `models`, it has their sensitivity maps too."""
        return Gallery(
            self._folder,
            {
                concept.id: self._examples(concept, 1 if decision.answer is None else 3)
                for decision, concept in zip(self._inputs.decisions, self._inputs.concepts, strict=True)
            },
            [self._pair(pair, checked) for pair in checked.pairs],
            self._maps(*models) if models and len(self._held_out) else [],
        )

    def _examples(self, concept: Concept, count: int) -> list[str]:
        """On the concept's own masks: in the run's, a later concept may cover it."""
        sightings = [each for each in concept.sightings if each.image_id in self._row_of][:count]
        if not sightings:
            return []
        rows = np.array([self._row_of[sighting.image_id] for sighting in sightings])
        masks = concept_masks(self._job, self._project, [self._images[row] for row in rows], [concept])
        boxes = [sightings[0].box] + [_WHOLE] * (len(rows) - 1)
        return [
            self._store(_outline(_tile(picture, box), mask, _OUTLINE, box))
            for picture, mask, box in zip(
                self._data.pictures[rows], masks[np.arange(len(rows))], boxes, strict=True
            )
        ]

    def _pair(self, pair: CheckPair, checked: Checked) -> Pair:
        row = self._held_out[pair.row]
        image, (untouched,) = self._images[row], self._data.pictures[np.array([row])]
        return Pair(
            *(image.path, image.label, pair.edit, pair.teacher, pair.student),
            untouched=self._store(_tile(untouched)),
            edited=self._store(_tile(pair.picture)),
            values=pair.concepts,
            chances=_chances(pair, checked),
        )

    def _maps(self, teacher: Classifier, student: Classifier) -> list[Maps]:
        """Of each class in turn, the pictures that show most of the flagged concepts."""
        held_out, flagged = self._held_out, self._inputs.guidance().flagged
        rows = held_out[sample_rows(self._data.labels[held_out], _SEARCHED)]
        areas = np.isin(self._data.masks_at(rows), flagged).sum((1, 2))
        rows = take_turns(rows[np.argsort(-areas, kind="stable")], self._data.labels)[:_MAPS]
        shown = self._data.take(rows)
        heats = np.stack([sensitivity_maps(teacher, shown), sensitivity_maps(student, shown)], 1)
        regions = np.isin(self._data.masks_at(rows), flagged)
        maps = []
        for row, picture, region, both in zip(rows, self._data.pictures[rows], regions, heats, strict=True):
            tile, image = _tile(picture), self._images[row]
            names = [self._store(_outline(_glow(tile, heat), region, _OUTLINE_ON_HEAT)) for heat in both]
            maps.append(Maps(image.path, image.label, self._store(tile), *names))
        return maps

    def _store(self, tile: Image.Image) -> str:
        self._stored += 1
        name = f"{self._stored}.jpg"
        storage.put(picture_key(self._project, self._folder, name), jpeg(tile))
        return name


def _chances(pair: CheckPair, checked: Checked) -> tuple[float, float] | None:
    row = int(np.searchsorted(checked.rows, pair.row))
    for trial in checked.evidence.trials:
        teacher, student, rows = trial.teacher.chances, trial.student.chances, trial.rows or []
        if teacher and student and (trial.edit, trial.concepts) == (pair.edit, pair.concepts) and row in rows:
            return teacher[rows.index(row)], student[rows.index(row)]
    return None


def _tile(pixels: np.ndarray, box: Box = _WHOLE) -> Image.Image:
    height, width = pixels.shape[:2]
    left, top, right, bottom = np.clip(box, 0, 1) * (width, height, width, height)
    scale = TILE / max(right - left, bottom - top)
    size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))


def _outline(tile: Image.Image, region: np.ndarray, colour: str, box: Box = _WHOLE) -> Image.Image:
    inside = _tile((region > 0).astype(np.uint8) * 255, box).point(lambda level: 255 * (level > 127))
    grown = inside.filter(ImageFilter.BoxBlur(2)).point(lambda level: min(255, 8 * level))
    tile.paste(colour, mask=ImageChops.subtract(grown, inside))
    return tile


def _glow(tile: Image.Image, heat: np.ndarray) -> Image.Image:
    """Brightness rises with the heat, so that the map also reads in print and without colour vision."""
    dim = tile.convert("L").point(lambda level: level // 3).convert("RGB")
    return ImageChops.screen(dim, ImageOps.colorize(_tile(heat), "black", "#fff6b0", "#d8431f", 50, 255, 165))
