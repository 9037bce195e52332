"""Halos: concepts that only surround another, because a network sees past an object's edge."""

from collections.abc import Sequence

import numpy as np

from conceptloop import edits
from conceptloop.census import SMALL, Census
from conceptloop.classifier import Classifier
from conceptloop.data import Dataset, load
from conceptloop.segmenter import Segmenter

_PICTURES = 8
_ENCLOSED = 0.4  # of the inner concept's border
_LEFT = 0.15  # of a halo's pixels, once the inner concept is erased


def find_halos(
    model: Classifier, data: Dataset, census: Census, segmenter: Segmenter, values: Sequence[int]
) -> dict[int, int]:
    """Maps each halo to the concept that it surrounds. Call it inside `tuned`.

    Shape alone cannot tell a halo from the white border of a sticker. A halo has no pixels of its own
    to show: it goes when the inner concept is erased.
    """
    halos: dict[int, int] = {}
    for inner in sorted(values, key=lambda value: census.usual_area([value])):
        outer = int(census.contacts[inner].argmax())
        rows = np.flatnonzero(census.carriers([inner]) & census.carriers([outer]))[:_PICTURES]
        core = halos.get(inner, inner)
        encloses = census.border_share(inner, outer) >= _ENCLOSED and outer not in (0, core, *halos)
        if encloses and len(rows) and census.usual_area([core]) <= SMALL:
            batch = load(data, rows, model.device)
            hole = edits.grow(batch.masks == core, edits.rim(data.size))
            after = segmenter.segment(model, edits.fill(batch.pictures, hole))
            outside = (batch.masks == outer) & ~hole
            if ((after == outer) & outside).sum() <= _LEFT * outside.sum() and outer not in halos.values():
                halos[outer] = core
    return halos
