"""What a condition does to the model's decisions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import expected, gaps, table, unusual
from conceptloop.conditions.grouping import goes_with_class
from conceptloop.conditions.moving import destinations, moved
from conceptloop.reliance.estimate import Reliance
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, chunks, load, take_turns
from conceptloop.runtime.passes import batch_size
from conceptloop.thresholds import THRESHOLDS

_TRIALS = 24  # pictures in each direction
_FIRST_LOOK = 12  # a move that changes none of this many decisions is not tried further


class Measured(NamedTuple):
    condition: Condition  # with what the measurement found out
    reliance: Reliance
    label: int  # the class that pictures were moved towards, or that the cells mark most


def moving_effect(
    model: Classifier,
    data: Dataset,
    predicted: np.ndarray,
    condition: Condition,
    others: Sequence[Condition] = (),
) -> Measured:
    """The stronger of a probe's two directions. Call it inside `fast_passes`, without gradients.

    Where two conditions mark one class, either may hold the decision while the other moves. So a weak move is
    also tried on pictures that the `others` have moved towards the same class already.
    """
    effects = []
    for towards in (condition.high, condition.low):
        if len(rows := trial_rows(condition, data.labels, towards)):
            reliance = Reliance.of(*_changes(model, data, predicted, rows, [condition]))
            effects.append(Measured(condition, reliance, towards))
    if all(effect.reliance.value < THRESHOLDS.most for effect in effects):
        for towards in [effect.label for effect in effects]:
            if allies := [other for other in others if towards in destinations(other)]:
                rows = trial_rows(condition, data.labels, towards)
                reliance = Reliance.of(*_changes(model, data, predicted, rows, [*allies, condition]))
                together = [ally.probe or "" for ally in allies]
                effects.append(Measured(replace(condition, together=together), reliance, towards))
    untried = Measured(condition, Reliance(0.0, 0.0, 1.0, 0), condition.high)
    return max(effects, key=lambda effect: effect.reliance.value, default=untried)


def compared(condition: Condition, unseen: Dataset, right: np.ndarray) -> Measured:
    """For a column or group: how much more often the model errs on photos that go against their class.

    An empty cell must not pass for innocence, so there each photo that is missing counts as a coin toss.
    """
    counts, places = np.array(condition.counts), cells(condition, unseen)
    shape = len(counts), len(condition.cell_names)
    tried, hits = table(unseen.labels, places, shape), table(unseen.labels[right], places[right], shape)
    odd, label = unusual(counts)[unseen.labels, places], int(abs(counts - expected(counts)).sum(1).argmax())
    found = Reliance.between(~right[odd & (places >= 0)], ~right[~odd & (places >= 0)])
    if not goes_with_class(condition):
        found = replace(found, value=0.0, low=0.0)
    elif gaps(counts):
        known = min(1, found.tried / THRESHOLDS.fewest)
        value = known * found.value + (1 - known) / 2
        found = Reliance(value, min(value, found.low), max(value, found.high), found.tried)
    return Measured(replace(condition, tried=tried.tolist(), right=hits.tolist()), found, label)


def trial_rows(condition: Condition, labels: np.ndarray, towards: int) -> np.ndarray:
    """The pictures that are moved towards that class's level."""
    rows = np.flatnonzero(destinations(condition)[labels] == towards)
    return take_turns(np.random.default_rng(0).permutation(rows), labels)[:_TRIALS]


def moved_by_all(
    conditions: Sequence[Condition], pictures: Tensor, labels: np.ndarray
) -> tuple[Tensor, Tensor]:
    """One move after the other, and the control of the last."""
    rng, control = np.random.default_rng(0), pictures
    for condition in conditions:
        pictures, control = moved(condition, pictures, labels, rng)
    return pictures, control


def _changes(
    model: Classifier, data: Dataset, predicted: np.ndarray, rows: np.ndarray, conditions: Sequence[Condition]
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the moves, and the last one's control, changed each decision."""
    changed: list[bool] = []
    controls: list[Tensor] = []
    for part in chunks(len(rows), min(_FIRST_LOOK, batch_size(model.device, data.size))):
        if len(changed) >= _FIRST_LOOK and not any(changed):
            return np.array(changed), np.array(changed)
        edited, control = moved_by_all(
            conditions, load(data, rows[part], model.device).pictures, data.labels[rows[part]]
        )
        changed += (model(edited).argmax(1).cpu().numpy() != predicted[rows[part]]).tolist()
        controls.append(control)
    decisions = np.concatenate([model(control).argmax(1).cpu().numpy() for control in controls])
    return np.array(changed), decisions != predicted[rows]
