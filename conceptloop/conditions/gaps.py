"""The cells of a condition in which a class is rare, and the photos that they lack. Needs no torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

ENOUGH = 30  # photos in a cell. With so many, drawing the cells equally repaired the castings' benches.


@dataclass(frozen=True)
class Gap:
    label: int
    cell: int
    have: int
    wanted: int  # more


def table(labels: np.ndarray, cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Counts by class and cell. Pictures in no cell are left out."""
    counts = np.zeros(shape, int)
    np.add.at(counts, (labels[cells >= 0], cells[cells >= 0]), 1)
    return counts


def expected(counts: np.ndarray) -> np.ndarray:
    """The counts if the condition had nothing to do with the class."""
    return np.outer(counts.sum(1), counts.sum(0)) / max(1, counts.sum())


def unusual(counts: ArrayLike) -> np.ndarray:
    """By class and cell: whether the class is there less than half as often as another class is."""
    have = np.asarray(counts)
    shares = have / have.sum(1, keepdims=True).clip(min=1)
    return (shares < shares.max(0) / 2) & have.any(1, keepdims=True)


def gaps(counts: ArrayLike) -> list[Gap]:
    """From the training photos by class and cell. The emptiest come first."""
    have = np.asarray(counts)
    full = np.minimum(ENOUGH, expected(have))
    # A third of the photos that are added go to validation and the test. Under five may be missing by chance.
    short = unusual(have) & (have < full * 2 / 3) & (full >= 5)
    found = [
        Gap(label, cell, int(have[label, cell]), 5 * int(np.ceil((full - have)[label, cell] / 5)))
        for label, cell in np.argwhere(short).tolist()
    ]
    return sorted(found, key=lambda gap: -gap.wanted)
