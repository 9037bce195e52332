"""Pictures without the small concepts that go with a class.

A red mark on every defect makes that class redder. It has a concept of its own, and must not be shown twice.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from conceptloop.reliance import edits
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Dataset, batches

_LOPSIDED = 0.25  # the least difference between two classes in the share of pictures with a mark
_FRAME = 0.1  # a concept on this much of the pictures' edge is a margin, which is a condition


def lopsided_marks(data: Dataset) -> list[int]:
    """The most lopsided first, for as long as one hole can take them all."""
    if data.masks is None:
        return []
    census, marks = Census.of(data), list[int]()
    spread = {
        concept: np.ptp(census.by_class(census.carriers([concept]))[np.unique(data.labels)])
        for concept in np.flatnonzero(census.areas.any(0)).tolist()
        if concept and census.framing[concept] < _FRAME * census.framing.sum()
    }
    for concept in sorted(
        spread, key=lambda concept: (-round(spread[concept], 1), census.usual_area([concept]))
    ):
        if spread[concept] >= _LOPSIDED and census.is_small([*marks, concept]):
            marks.append(concept)
    return marks


def without_marks(data: Dataset, marks: list[int], device: torch.device) -> Iterator[Tensor]:
    """Those that have none get a carrier's holes, so that the holes do not tell the classes apart."""
    others = np.random.default_rng(0).permutation(len(data))
    sizes = np.isin(data.masks_at(np.arange(len(data))), marks).sum((1, 2))
    carriers = np.resize(others[sizes[others] >= sizes.mean()], len(data))
    for rows, batch in batches(data, device):
        holes = np.isin(data.masks_at(rows), marks)
        holes |= np.isin(data.masks_at(carriers[rows]), marks) & (sizes[rows] < sizes.mean())[:, None, None]
        yield edits.fill(
            batch.pictures, edits.grow(torch.from_numpy(holes[:, None]).to(device), edits.rim(data.size))
        )
