"""Finds the conditions that go with a class, and what each does to the model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from conceptloop.conditions.condition import Condition
from conceptloop.conditions.differences import probe_conditions
from conceptloop.conditions.effect import compared, moving_effect
from conceptloop.conditions.grouping import column_conditions, group_conditions
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, take_turns
from conceptloop.runtime.passes import fast_passes

_MEASURED = 300  # pictures, or 20 of each class if that is more
_VALIDATED = 400
_EXAMPLES = 6  # for each class and cell
_MOST_EXAMPLES = 48


@dataclass(frozen=True)
class Surveyed:
    condition: Condition
    effect: float
    edit: Literal["move", "compare"]
    label: int  # the class that pictures were moved towards, or that the condition marks most
    tried: int  # pictures that were moved, or validation pictures that go against their class
    rows: list[int]  # of examples


def survey(
    model: Classifier, data: Dataset, logits: np.ndarray, val: Dataset | None = None
) -> list[Surveyed]:
    """The strongest first. `logits` are the model's on `data`.

    Columns and groups are judged on `val`: a model gets even the odd photos right that it learned from.
    """
    classes, predicted = logits.shape[1], logits.argmax(1)
    with fast_passes(model, data.size), torch.no_grad():
        probes = probe_conditions(data, max(_MEASURED, 20 * classes), classes, model.device)
        known = [condition for condition, _ in probes]
        found = []
        for condition, cells in probes:
            effect = moving_effect(
                model, data, predicted, condition, [c for c in known if c is not condition]
            )
            ends = np.select([data.labels == condition.low, data.labels == condition.high], [0, 1], -2)
            shown, rows = _with_examples(condition, data.labels, np.where(cells == ends, cells, -1))
            shown = replace(shown, together=effect.together)
            found.append(Surveyed(shown, effect.value, "move", effect.towards, effect.tried, rows))
    columns = column_conditions(data, classes)
    if groupings := columns + group_conditions(data, classes, known, columns, model.device):
        val = val.sample(_VALIDATED) if val else data.take(np.arange(0))
        right = predict(model, val).argmax(1) == val.labels if len(val) else np.zeros(0, bool)
        for condition, cells in groupings:
            judged, value, label, tried = compared(condition, val, right)
            shown, rows = _with_examples(judged, data.labels, cells)
            found.append(Surveyed(shown, value, "compare", label, tried, rows))
    return sorted(found, key=lambda surveyed: -surveyed.effect)


def _with_examples(
    condition: Condition, labels: np.ndarray, cells: np.ndarray
) -> tuple[Condition, list[int]]:
    places = labels * len(condition.cell_names) + cells
    rows = take_turns(np.random.default_rng(0).permutation(np.flatnonzero(cells >= 0)), places)
    each = np.bincount(places[rows]).clip(max=_EXAMPLES).sum()
    rows = rows[: min(each, _MOST_EXAMPLES)]
    return replace(condition, example_cells=cells[rows].tolist()), rows.tolist()
