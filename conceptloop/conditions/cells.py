"""Which cell of a condition each picture is in."""

import numpy as np
import torch

from conceptloop.conditions.backdrops import backdrops_of, nearest
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.probe import profiles_of
from conceptloop.conditions.probes import PROBES
from conceptloop.runtime.data import Dataset


def cells(condition: Condition, data: Dataset) -> np.ndarray:
    """Each picture's place in `condition.cell_names`, or -1 where that is unknown."""
    if not len(data):
        return np.zeros(0, int)
    if condition.probe is not None:
        probe = PROBES[condition.probe]
        levels = probe.levels(profiles_of(probe, data, torch.device("cpu")))
        return sides(levels[:, condition.aspect].numpy(), condition.cuts)
    if condition.column is None:
        return nearest(backdrops_of(data), np.array(condition.backdrops))
    places = {name: place for place, name in enumerate(condition.cell_names)}
    values = data.columns.get(condition.column, [""] * len(data))
    return np.array([places.get(value, -1) for value in values])


def sides(levels: np.ndarray, cuts: tuple[float, float]) -> np.ndarray:
    return np.select([levels <= cuts[0], levels >= cuts[1]], [0, 1], -1)
