"""What a condition does to the model's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import AGAINST, expected, table, unusual
from conceptloop.conditions.grouping import goes_with_class
from conceptloop.conditions.moving import destinations, moved
from conceptloop.reliance.estimate import Reliance
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, chunks, load, take_turns
from conceptloop.runtime.passes import batch_size

_TRIALS = 24  # pictures in each direction
_FIRST_LOOK = 12  # a move that changes none of this many decisions is not tried further


@dataclass(frozen=True)
class Moving:
    value: float
    towards: int
    tried: int
    together: list[str] = field(default_factory=list)


def moving_effect(
    model: Classifier, data: Dataset, predicted: np.ndarray, condition: Condition, others: Sequence[Condition]
) -> Moving:
    """The stronger of a probe's two directions. Call it inside `fast_passes`.

    Where two conditions mark one class, either may hold the decision while the other moves. So a weak move is
    also tried on pictures that the `others` have moved towards the same class already.
    """
    effects = []
    for towards in (condition.high, condition.low):
        if not len(rows := trial_rows(condition, data.labels, towards)):
            continue
        changed, by_control = _changes(model, data, predicted, rows, [condition])
        effects.append(Moving(Reliance.of(changed, by_control).value, towards, len(changed)))
        allies = [other for other in others if towards in destinations(other)]
        if allies and effects[-1].value < 0.5:
            changed, by_allies = _changes(model, data, predicted, rows, [*allies, condition])
            names = [ally.probe or "" for ally in allies]
            effects.append(Moving(float(changed.mean() - by_allies.mean()), towards, len(changed), names))
    return max(effects, key=lambda effect: effect.value)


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


def compared(condition: Condition, val: Dataset, right: np.ndarray) -> tuple[Condition, float, int, int]:
    """For a column or group: how much more often the model errs on photos that go against their class.

    Gives the condition with the model's record, that effect, the class that it marks most, and the number of
    such photos. Too few must not pass for innocence, so each one that is missing counts as a coin toss.
    """
    counts, places = np.array(condition.counts), cells(condition, val)
    shape = len(counts), len(condition.cell_names)
    tried, hits = table(val.labels, places, shape), table(val.labels[right], places[right], shape)
    odd, wrong = unusual(counts), tried - hits
    against = int(tried[odd].sum())
    errors = (wrong[odd].sum() + max(0, AGAINST - against) / 2) / max(AGAINST, against)
    value = (
        max(0.0, errors - wrong[~odd].sum() / max(1, tried[~odd].sum()))
        if goes_with_class(condition)
        else 0.0
    )
    label = int(abs(counts - expected(counts)).sum(1).argmax())
    return replace(condition, tried=tried.tolist(), right=hits.tolist()), float(value), label, against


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
