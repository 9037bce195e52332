"""The conditions that sort photos into a few cells: the table's columns, and groups that were found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from conceptloop.conditions import backdrops
from conceptloop.conditions.cells import cells
from conceptloop.conditions.chance import counts_differ
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import gaps, table, unusual
from conceptloop.conditions.moving import destinations, moved
from conceptloop.runtime.data import Dataset, load, to_bytes

_MOST_VALUES = 12
_FEWEST = 5  # pictures with a value that make it a cell
_COVERED = 0.8  # of the pictures that have a value must be in a cell. Identifiers and free text fail this.
_LONGEST = 60  # characters of a value
_ALIKE = 0.9  # a group is a column over again if the column places so many of its pictures
_MOVED = 32

Placed = tuple[Condition, np.ndarray]  # with each picture's cell


def column_conditions(data: Dataset, classes: int) -> list[Placed]:
    found = []
    for column, values in data.columns.items():
        names, counts = np.unique(values[values != ""], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
        common = np.sort(common[counts[common] >= _FEWEST])
        cell_names = [str(name) for name in names[common]]
        if (
            len(common) > 1
            and counts[common].sum() >= _COVERED * counts.sum()
            and max(map(len, cell_names)) <= _LONGEST
        ):
            condition = Condition(column=column, cell_names=cell_names)
            found.append(_counted(condition, data, cells(condition, data), classes))
    return found


def group_conditions(
    data: Dataset, classes: int, probes: Sequence[Condition], columns: Sequence[Placed], device: torch.device
) -> list[Placed]:
    """The backdrops, if they go with the class and neither a column nor a probe says the same."""
    colours = backdrops.backdrops_of(data)
    centres = backdrops.find_groups(colours)
    if len(centres) < 2:
        return []
    condition = Condition(cell_names=backdrops.names(centres), backdrops=centres.tolist())
    condition, places = _counted(condition, data, backdrops.nearest(colours, centres), classes)
    named = any(
        table(places, np.where(places < 0, -1, values), (len(centres), len(column.cell_names))).max(0).sum()
        >= _ALIKE * (places >= 0).sum()
        for column, values in columns
    )
    if named or not goes_with_class(condition) or any(_explains(p, condition, data, device) for p in probes):
        return []
    return [(condition, places)]


def goes_with_class(condition: Condition) -> bool:
    return bool(unusual(condition.counts).any()) and counts_differ(np.array(condition.counts))


def _counted(condition: Condition, data: Dataset, places: np.ndarray, classes: int) -> Placed:
    counts = table(data.labels, places, (classes, len(condition.cell_names)))
    return replace(condition, counts=counts.tolist()), places


def _explains(probe: Condition, group: Condition, data: Dataset, device: torch.device) -> bool:
    """Whether the probe's move takes a class most of the way to the other's backdrops, or fills all cells."""
    counts = np.array(group.counts)
    shares, towards = counts / counts.sum(1, keepdims=True).clip(min=1), destinations(probe)
    label = probe.low if probe.towards else probe.high
    rows = np.flatnonzero(data.labels == label)[:_MOVED]
    edited, _ = moved(probe, load(data, rows, device).pictures, data.labels[rows], np.random.default_rng(0))
    places = backdrops.nearest(backdrops.backdrops(to_bytes(edited)), np.array(group.backdrops))
    if (places < 0).mean() > 0.5:  # they look like neither group
        return False
    after = np.bincount(places[places >= 0], minlength=shares.shape[1]) / (places >= 0).sum()
    before, wanted, refilled = shares[label], shares[towards[label]], counts.astype(float)
    refilled[label] = after * counts[label].sum()
    nearer = abs(after - wanted).sum() < abs(before - wanted).sum() / 2
    return bool(nearer or (gaps(counts) and not gaps(refilled)))
