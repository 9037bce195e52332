"""What a condition's card draws."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptloop.app.review.records import Sighting
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import unusual
from conceptloop.reliance.estimate import Share

_CLASSES = 8  # rows of a chart


@dataclass(frozen=True)
class Cell:
    name: str
    count: int  # training photos
    against: bool  # it goes against its class
    accuracy: Share | None  # on validation photos
    images: list[int]


def cell_rows(condition: Condition, examples: Sequence[Sighting]) -> dict[int, list[Cell]]:
    """By class."""
    against = unusual(condition.counts)

    def cell(label: int, at: int) -> Cell:
        tried = condition.tried[label][at] if condition.tried else 0
        accuracy = Share.of(np.arange(tried) < condition.right[label][at]) if tried else None
        placed = zip(examples, condition.example_cells, strict=True)
        images = [example.image_id for example, place in placed if (example.label, place) == (label, at)]
        return Cell(
            condition.cell_names[at], condition.counts[label][at], against[label, at], accuracy, images
        )

    return {
        label: [cell(label, at) for at in range(len(counts))]
        for label, counts in enumerate(condition.counts)
        if any(counts)
    }


def level_rows(condition: Condition) -> dict[int, list[float]]:
    """By class, from the lowest level to the highest: a histogram whose highest bar is 1."""
    bars = {label: np.array(counts) for label, counts in enumerate(condition.histograms) if any(counts)}
    order = sorted(bars, key=lambda label: np.average(np.arange(len(bars[label])), weights=bars[label]))
    if len(order) > _CLASSES:
        order = order[: _CLASSES // 2] + order[-_CLASSES // 2 :]
    return {label: (bars[label] / bars[label].max()).tolist() for label in order}
