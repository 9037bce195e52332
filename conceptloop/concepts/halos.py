"""Halos: concepts that only surround another, because a network sees past an object's edge."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from conceptloop.concepts.segmenter import Segmenter
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL, Census
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load

_PICTURES = 12
_PLAIN = 0.2  # of the inner concept's contrast
_ENCLOSED = 0.4  # of the inner concept's border
_LEFT = 0.15  # of a halo's pixels, once the inner concept is erased


def find_halos(
    model: Classifier, data: Dataset, census: Census, segmenter: Segmenter, concepts: Sequence[int]
) -> dict[int, int]:
    """Maps each halo to the concept that it surrounds. Call it inside `fast_passes`.

    Shape alone cannot tell a halo from the white border of a sticker. A halo has no pixels of its own
    to show: it looks like its surroundings, and goes when the inner concept is erased.
    """
    halos: dict[int, int] = {}
    for inner in sorted(concepts, key=lambda concept: census.usual_area([concept])):
        outer = int(census.contacts[inner].argmax())
        rows = np.flatnonzero(census.carriers([inner]) & census.carriers([outer]))[:_PICTURES]
        core = halos.get(inner, inner)
        encloses = census.border_share(inner, outer) >= _ENCLOSED and outer not in (0, core, *halos)
        if encloses and len(rows) and census.usual_area([core]) <= SMALL:
            batch = load(data, rows, model.device)
            thing, around = batch.masks == core, batch.masks == outer
            hole = edits.complete(batch.pictures, thing)
            after = segmenter.segment(model, edits.fill(batch.pictures, hole))
            goes = ((after == outer) & around & ~hole).sum() <= _LEFT * (around & ~hole).sum()
            if goes and _is_plain(batch.pictures, thing, around) and outer not in halos.values():
                halos[outer] = core
    return halos


def _is_plain(pictures: Tensor, thing: Tensor, around: Tensor) -> bool:
    """Whether the pixels next to the thing are, on average, the colour of what lies further out."""
    rim = edits.rim((pictures.shape[2], pictures.shape[3]))
    beside = around & edits.grow(thing, 2 * rim) & ~edits.grow(thing, 1)
    difference = pictures - edits.fill(pictures, edits.grow(thing, 6 * rim))
    offset = (difference * beside).sum((0, 2, 3)).abs().max() / beside.sum().clamp(min=1)
    return bool(offset <= _PLAIN * (difference.abs().amax(1, keepdim=True) * thing).sum() / thing.sum())
