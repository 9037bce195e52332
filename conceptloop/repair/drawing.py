"""Which pictures a repair draws: the classes equally, and a class's rare cells as often as its usual."""

import numpy as np

from conceptloop.conditions.cells import cells
from conceptloop.ratings.against import Backgrounds, against_condition
from conceptloop.ratings.plan import Plan
from conceptloop.runtime.data import Dataset, balanced_rows
from conceptloop.thresholds import THRESHOLDS


def group_cells(plan: Plan, data: Dataset) -> np.ndarray:
    """One number for the usual photos, and one for each cell of the flagged conditions that is unusual."""
    columns = [
        (cells(condition, data) + 1) * against_condition(condition, data).pictures
        for condition in plan.conditions.values()
    ]
    return np.unique(np.stack([np.zeros(len(data), int), *columns], 1), axis=0, return_inverse=True)[1]


def training_cells(plan: Plan, data: Dataset) -> np.ndarray:
    """The same, with the photos apart whose surroundings go against their class."""
    found = group_cells(plan, data)
    if not plan.surroundings:
        return found
    return 2 * found + Backgrounds(plan.surroundings, data.take(plan.rows)).against(data).pictures


def draw_rows(labels: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    rows = balanced_rows(labels, count, rng)
    for label in np.unique(labels):
        kinds, sizes = np.unique(cells[labels == label], return_counts=True)
        if len(kinds) > 1:
            places, odds = np.flatnonzero(labels[rows] == label), sizes.clip(max=THRESHOLDS.cell) ** 2
            drawn = rng.choice(kinds, len(places), p=odds / odds.sum())
            for kind in kinds:
                members = rng.permutation(np.flatnonzero((labels == label) & (cells == kind)))
                rows[places[drawn == kind]] = np.resize(members, (drawn == kind).sum())
    return rows
