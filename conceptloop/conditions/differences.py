"""The probes in which the classes differ.

One cause moves several probes: a black margin also darkens a picture and raises its contrast. So the probe
that explains most is taken first, and what its move does to the other levels is subtracted from them.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from conceptloop.conditions.cells import sides
from conceptloop.conditions.chance import levels_differ
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import table
from conceptloop.conditions.marks import lopsided_marks, without_marks
from conceptloop.conditions.moving import destinations, moved
from conceptloop.conditions.probes import PROBES
from conceptloop.runtime.data import Dataset, batches, load, sample_rows

_FEWEST = 5  # pictures of a class that give it a level
_MOVED = 24  # pictures on which a move's side effects are measured
_LEFT = 0.4  # of a difference must be left unexplained by the probes before it
_MIXED = 1.5  # a class whose level varies this many times as much as the other's is a mixture
_BINS = 24

Levels = dict[str, np.ndarray]  # by probe, `[pictures, aspects]`


def probe_conditions(
    data: Dataset, limit: int, classes: int, device: torch.device
) -> list[tuple[Condition, np.ndarray]]:
    """Each with the cells of `data`, which are unknown beyond the `limit` pictures that are measured."""
    rows = sample_rows(data.labels, limit)
    rows = rows[np.bincount(data.labels[rows])[data.labels[rows]] >= _FEWEST]
    sample = data.take(rows)
    if len(np.unique(sample.labels)) < 2:
        return []
    profiles = _profiles(batch.pictures for _, batch in batches(sample, device))
    levels = _levels(profiles)
    candidates = {
        name: _condition(name, aspect, profiles[name], sample.labels, classes)
        for name in PROBES
        if (aspect := _differing(name, levels[name], sample.labels)) is not None
    }
    if candidates and (marks := lopsided_marks(sample)):
        unmarked = _levels(_profiles(without_marks(sample, marks, device)))
        candidates = {
            name: c for name, c in candidates.items() if _remains(c, levels, unmarked, sample.labels)
        }
    found = []
    for name in _causes(candidates, levels, sample, device):
        condition, cells = candidates[name], np.full(len(data), -1)
        cells[rows] = sides(levels[name][:, condition.aspect], condition.cuts)
        found.append((replace(condition, counts=table(data.labels, cells, (classes, 2)).tolist()), cells))
    return found


def _causes(
    candidates: dict[str, Condition], levels: Levels, data: Dataset, device: torch.device
) -> list[str]:
    labels, causes = data.labels, []
    effects = {name: _side_effects(c, levels, data, device) for name, c in candidates.items()}
    scales = {name: _scale(name, levels[name], labels) for name in PROBES}
    left = levels

    def without(name: str) -> Levels:
        return {other: left[other] - effects[name][other] for other in PROBES}

    def explained(name: str) -> float:
        closed = (
            (_gaps(left[other], labels) - _gaps(rest, labels)).clip(min=0) / scales[other]
            for other, rest in without(name).items()
            if other == name or not PROBES[other].fragile
        )
        return float(sum(part.sum() for part in closed))

    while waiting := [
        n for n, c in candidates.items() if n not in causes and _remains(c, levels, left, labels)
    ]:
        causes.append(max(waiting, key=explained))
        left = without(causes[-1])
    return causes


def _remains(condition: Condition, levels: Levels, left: Levels, labels: np.ndarray) -> bool:
    """Whether the classes still differ in the levels that are `left`, and the same way round."""
    name = condition.probe or ""
    before, after = (_by_class(each[name][:, condition.aspect], labels) for each in (levels, left))
    share = (after[condition.high] - after[condition.low]) / (before[condition.high] - before[condition.low])
    return bool(share > _LEFT) and _differing(name, left[name], labels) is not None


def _side_effects(condition: Condition, levels: Levels, data: Dataset, device: torch.device) -> Levels:
    """What the condition adds to each picture's levels, by how far along it the picture's class is."""
    start, end = (condition.low, condition.high) if condition.towards else (condition.high, condition.low)
    rows = np.flatnonzero(data.labels == start)[:_MOVED]
    edited, _ = moved(
        condition, load(data, rows, device).pictures, data.labels[rows], np.random.default_rng(0)
    )
    after = _levels(_profiles([edited]))
    usual = _by_class(levels[condition.probe or ""][:, condition.aspect], data.labels)
    ends = torch.tensor([condition.usual[start], condition.usual[end]])
    way = PROBES[condition.probe or ""].levels(ends)[:, condition.aspect].diff().item()
    along = (usual[data.labels] - usual[start]) / way
    return {name: along[:, None] * (after[name] - levels[name][rows]).mean(0) for name in PROBES}


def _differing(name: str, levels: np.ndarray, labels: np.ndarray) -> int | None:
    """The aspect in which the classes differ most clearly, if that is visible and beyond chance."""
    gaps = _gaps(levels, labels)
    for aspect in np.argsort(-gaps / _scale(name, levels, labels)).tolist():
        if gaps[aspect] >= PROBES[name].aspects[aspect].visible and levels_differ(levels[:, aspect], labels):
            return aspect
    return None


def _condition(name: str, aspect: int, profiles: Tensor, labels: np.ndarray, classes: int) -> Condition:
    probe = PROBES[name]
    level = probe.levels(profiles)[:, aspect].numpy()
    usual = _by_class(level, labels)
    low, high = int(np.nanargmin(usual)), int(np.nanargmax(usual))
    edges = np.linspace(np.quantile(level, 0.002), np.quantile(level, 0.998), _BINS + 1)
    third = (usual[high] - usual[low]) / 3
    cuts = float(usual[low] + third), float(usual[high] - third)
    members = [labels == label for label in range(classes)]
    # If only some of a class's photos have it, their level counts: the class's mean is no photo's.
    for side, (label, other) in enumerate(((low, high), (high, low))):
        if level[labels == label].std() > _MIXED * level[labels == other].std():
            members[label] &= sides(level, cuts) == side
    condition = Condition(
        probe=name,
        cell_names=[probe.aspects[aspect].low, probe.aspects[aspect].high],
        aspect=aspect,
        usual=[profiles[rows].mean(0).tolist() if rows.any() else [] for rows in members],
        low=low,
        high=high,
        cuts=cuts,
        histograms=table(labels, np.digitize(level, edges[1:-1]), (classes, _BINS)).tolist(),
    )
    up, down = (destinations(condition)[[low, high]] >= 0).tolist()
    return replace(condition, one_way=not (up and down), towards=int(up))


def _profiles(parts: Iterable[Tensor]) -> dict[str, Tensor]:
    measured = [[probe.measure(pictures).cpu() for probe in PROBES.values()] for pictures in parts]
    return {name: torch.cat(column) for name, column in zip(PROBES, zip(*measured, strict=True), strict=True)}


def _levels(profiles: dict[str, Tensor]) -> Levels:
    return {name: probe.levels(profiles[name]).numpy() for name, probe in PROBES.items()}


def _by_class(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The means, NaN for a class without pictures."""
    means = np.full((labels.max() + 1, *values.shape[1:]), np.nan)
    for label in np.unique(labels):
        means[label] = values[labels == label].mean(0)
    return means


def _gaps(levels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    means = _by_class(levels, labels)
    return np.nanmax(means, 0) - np.nanmin(means, 0)


def _scale(name: str, levels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What makes levels of different kinds comparable: their spread within a class, and what can be seen."""
    within = (levels - _by_class(levels, labels)[labels]).std(0)
    return within + np.array([aspect.visible for aspect in PROBES[name].aspects])
