"""The pictures that show a concept best."""

import numpy as np
from scipy import ndimage

from conceptloop.concepts.findings import Box, Example
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Dataset, take_turns

_TYPICAL = 18
_BORDERLINE = 6
_CLOSEST = 0.2  # least side of a close-up, as a share of the picture


def choose_examples(data: Dataset, census: Census, concept: int) -> list[Example]:
    """Typical pictures have the usual amount of the concept, and borderline ones the least."""
    area = census.area([concept])
    carriers = np.flatnonzero(census.carriers([concept]))
    by_likeness = carriers[np.argsort(abs(area[carriers] - census.usual_area([concept])), kind="stable")]
    typical = take_turns(by_likeness, census.labels)[: min(_TYPICAL, -(-len(carriers) * 3 // 4))]
    rest = np.setdiff1d(carriers, typical)
    borderline = take_turns(rest[np.argsort(area[rest], kind="stable")], census.labels)[:_BORDERLINE]
    rows = np.concatenate([typical, borderline])
    if not len(rows):
        return []
    return [
        Example(int(row), close_up(mask == concept), "typical" if place < len(typical) else "borderline")
        for place, (row, mask) in enumerate(zip(rows, data.masks_at(rows), strict=True))
    ]


def close_up(region: np.ndarray) -> Box:
    """A square around the region's largest piece, with some of its surroundings."""
    pieces, _ = ndimage.label(ndimage.binary_dilation(region, iterations=2))
    down, across = ndimage.find_objects(pieces)[np.bincount(pieces.ravel())[1:].argmax()]
    height, width = region.shape
    extent = max(down.stop - down.start, across.stop - across.start)
    side = min(max(1.6 * extent, _CLOSEST * min(height, width)), height, width)
    left = float(np.clip((across.start + across.stop - side) / 2, 0, width - side))
    top = float(np.clip((down.start + down.stop - side) / 2, 0, height - side))
    return left / width, top / height, (left + side) / width, (top + side) / height
