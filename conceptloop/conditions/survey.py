"""Finds the conditions that go with a class, and what each does to the model."""

from dataclasses import replace

import numpy as np
import torch

from conceptloop.conditions.differences import probe_conditions
from conceptloop.conditions.effect import Measured, compared, moving_effect
from conceptloop.conditions.grouping import column_conditions, group_conditions
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, take_turns
from conceptloop.runtime.passes import fast_passes

_MEASURED = 300  # pictures, or 20 of each class if that is more
_VALIDATED = 400
_EXAMPLES = 6  # for each class and cell
_MOST_EXAMPLES = 48


def survey(
    model: Classifier, data: Dataset, logits: np.ndarray, val: Dataset | None = None
) -> list[tuple[Measured, list[int]]]:
    """Each condition with the rows of its examples, the strongest first. `logits` are the model's on `data`.

    Columns and groups are judged on `val`: a model gets even the odd photos right that it learned from.
    """
    classes, predicted, found = logits.shape[1], logits.argmax(1), []
    with fast_passes(model, data.size), torch.no_grad():
        placed = probe_conditions(data, max(_MEASURED, 20 * classes), classes, model.device)
        probes = [condition for condition, _ in placed]
        for condition, cells in placed:
            measured = moving_effect(
                model, data, predicted, condition, [c for c in probes if c is not condition]
            )
            usual = np.select([data.labels == condition.low, data.labels == condition.high], [0, 1], -1)
            found.append(_with_examples(measured, data.labels, np.where(cells == usual, cells, -1)))
    columns = column_conditions(data, classes)
    if placed := columns + group_conditions(data, classes, probes, columns, model.device):
        val = val.sample(_VALIDATED) if val else data.take(np.arange(0))
        right = predict(model, val).argmax(1) == val.labels if len(val) else np.zeros(0, bool)
        found += [_with_examples(compared(c, val, right), data.labels, cells) for c, cells in placed]
    return sorted(found, key=lambda item: -item[0].reliance.value)


def _with_examples(measured: Measured, labels: np.ndarray, cells: np.ndarray) -> tuple[Measured, list[int]]:
    places = labels * len(measured.condition.cell_names) + cells
    rows = take_turns(np.random.default_rng(0).permutation(np.flatnonzero(cells >= 0)), places)
    rows = rows[: min(np.bincount(places[rows]).clip(max=_EXAMPLES).sum(), _MOST_EXAMPLES)]
    condition = replace(measured.condition, example_cells=cells[rows].tolist())
    return measured._replace(condition=condition), rows.tolist()
