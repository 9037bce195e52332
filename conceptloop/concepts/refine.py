"""Concepts that a person shapes: by splitting one, or by pointing at something."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from conceptloop.concepts.descriptors import Descriptors, draw_points, read_maps
from conceptloop.concepts.detector import separate
from conceptloop.concepts.kmeans import kmeans
from conceptloop.concepts.layers import PIXELS, find_layers
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.errors import Refusal
from conceptloop.reliance import edits
from conceptloop.reliance.census import Census
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, sample_rows
from conceptloop.runtime.passes import fast_passes

_SPLIT_PICTURES = 96
_SPLIT_POINTS = 96  # per picture
_MARKED_POINTS = 400  # per picture, of each kind
_CAUTION = 10  # strokes spill over, and most pixels are not the thing
_OTHER_PICTURES = 32
_OTHER_POINTS = 300  # per picture


def split(model: Classifier, data: Dataset, concept: int, *, parts: int = 2, seed: int = 0) -> Segmenter:
    """Clusters the pixels of one concept. The result's masks mean something only inside that concept."""
    rows = np.flatnonzero(Census.of(data).carriers([concept]))
    if not len(rows):
        raise Refusal("This concept covers no pixels, so it cannot be split.")
    reader = _Reader(model, data, seed)
    carriers = data.take(rows).sample(_SPLIT_PICTURES, seed)
    descriptors = Descriptors.standardise(
        reader.layers, reader.read(carriers, lambda batch: [batch.masks == concept], _SPLIT_POINTS)
    )
    centroids = kmeans(descriptors.points, parts, reader.generator)
    return descriptors.nearest(centroids, torch.arange(1, len(centroids) + 1, device=model.device))


def point(model: Classifier, data: Dataset, marks: Mapping[int, np.ndarray], *, seed: int = 0) -> Segmenter:
    """Learns to find what was brushed. The result's masks are 1 on it and 0 elsewhere.

    `marks[row]` is an outline, in which a box counts as brushed. Away from
    the strokes, a brushed picture counts as "not here". So do a few other pictures, for variety, except
    for their pixels that look like the strokes: those may be the very thing.
    """
    brushed = [row for row, mark in marks.items() if (mark > 0).any()]
    denied = [row for row, mark in marks.items() if (mark < 0).any()]
    if not brushed:
        raise Refusal("Brush over the thing in at least one picture first.")
    reader = _Reader(model, data, seed)

    def marked(rows: list[int], sign: int) -> Dataset:
        return data.take(np.array(rows)).with_masks(np.stack([marks[row] * sign > 0 for row in rows]))

    def around(batch: Batch) -> list[Tensor]:
        near = edits.grow(batch.masks, edits.rim(data.size))
        return [batch.masks, ~near, edits.grow(near, 3 * edits.rim(data.size)) & ~near]

    strokes = reader.read(marked(brushed, 1), around, _MARKED_POINTS)
    sure = strokes[1::3] + strokes[2::3]
    if denied:
        sure += reader.read(marked(denied, -1), lambda batch: [batch.masks], 4 * _MARKED_POINTS)
    others = data.take(sample_rows(data.labels, _OTHER_PICTURES, seed))
    unsure = reader.read(others, lambda batch: [torch.ones_like(batch.masks)], _OTHER_POINTS)

    groups = strokes[::3], sure, unsure
    descriptors = Descriptors.standardise(reader.layers, [part for group in groups for part in group])
    inside, outside, unknown = descriptors.points.split([sum(len(p[0]) for p in group) for group in groups])
    weights, bias = separate(inside, outside, caution=_CAUTION)
    unlike = unknown @ weights + bias < (inside @ weights + bias).median() / 2
    return descriptors.detector(*separate(inside, torch.cat([outside, unknown[unlike]]), caution=_CAUTION))


class _Reader:
    def __init__(self, model: Classifier, data: Dataset, seed: int) -> None:
        self.model = model
        self.layers = [PIXELS, *find_layers(model, data.size)]
        self.generator = torch.Generator(model.device).manual_seed(seed)

    def read(self, data: Dataset, regions: Callable[[Batch], list[Tensor]], count: int) -> list[list[Tensor]]:
        """For each batch and each of its regions, the descriptors of `count` points a picture."""
        parts = []
        with fast_passes(self.model, data.size):
            for _, batch in batches(data, self.model.device):
                maps = read_maps(self.model, self.layers, batch.pictures)
                parts += [draw_points(maps, region, count, self.generator) for region in regions(batch)]
        return parts
