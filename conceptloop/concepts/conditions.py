"""Conditions as concepts, which have no pixels."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptloop.concepts.effect import SHOWN, Pair, telling_first
from conceptloop.concepts.findings import Effect, Example, Finding
from conceptloop.concepts.layers import find_layers, tapped
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.effect import Measured, compared, moved_by_all, moving_effect, trial_rows
from conceptloop.conditions.gaps import Gap
from conceptloop.conditions.pool import Ranked, pooled, rank_pool
from conceptloop.conditions.survey import survey
from conceptloop.progress import Progress, silent
from conceptloop.reliance.importance import CONCEPT_IDS
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load
from conceptloop.runtime.passes import fast_passes

_MOST = 32  # conditions; their ids are the last that a mask could hold
WHOLE = (0.0, 0.0, 1.0, 1.0)


def find_conditions(
    model: Classifier, data: Dataset, logits: np.ndarray, val: Dataset | None = None
) -> dict[int, Finding]:
    """By concept id, the strongest first. `logits` are the model's on `data`. Columns are judged on `val`."""
    return {
        concept: Finding(
            importance=0.0,
            relevance=0.0,
            effect=_effect(measured),
            share=[],
            area=0.0,
            surrounds=None,
            examples=[Example(row, WHOLE, "typical") for row in rows],
            condition=measured.condition,
        )
        for concept, (measured, rows) in enumerate(
            survey(model, data, logits, val)[:_MOST], CONCEPT_IDS - _MOST
        )
    }


def condition_effect(
    model: Classifier, unseen: Dataset, predicted: np.ndarray, condition: Condition
) -> Effect:
    """On any model, whose decisions were `predicted`. Call it inside `fast_passes`."""
    if condition.probe is None:
        return _effect(compared(condition, unseen, predicted == unseen.labels))
    with torch.no_grad():
        return _effect(moving_effect(model, unseen, predicted, condition))


def illustrate_conditions(
    model: Classifier, data: Dataset, findings: Mapping[int, Finding]
) -> dict[int, list[Pair]]:
    """Before and after pictures of each probe's move, those with a changed decision first."""
    conditions = {concept: finding.condition for concept, finding in findings.items() if finding.condition}
    probes = {condition.probe: condition for condition in conditions.values()}

    def pairs(moves: Sequence[Condition], towards: int) -> list[Pair]:
        rows = trial_rows(moves[-1], data.labels, towards)
        before = load(data, rows, model.device).pictures
        after, _ = moved_by_all(moves, before, data.labels[rows])
        return telling_first(model, rows, before, after)[:SHOWN]

    with fast_passes(model, data.size), torch.no_grad():
        return {
            concept: pairs([*(probes[name] for name in c.together), c], findings[concept].effect.label)
            if c.probe
            else []
            for concept, c in conditions.items()
        }


def rank_unlabelled(
    model: Classifier,
    condition: Condition,
    missing: Sequence[Gap],
    train: Dataset,
    pool: Dataset,
    progress: Progress = silent,
) -> Ranked:
    """The photos of `pool` that are likeliest to be the `missing` ones."""
    layers = find_layers(model, train.size)

    def describe(pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        with tapped(model, layers, pictures, lambda _, grid: pooled(grid)) as features:
            logits = model(pictures)
        return logits, [features[index] for index in range(len(layers))]

    with fast_passes(model, train.size, exact=True), torch.no_grad():
        return rank_pool(describe, model.device, condition, missing, train, pool, progress)


def _effect(measured: Measured) -> Effect:
    condition, reliance, label = measured
    edit: Literal["move", "compare"] = "move" if condition.probe else "compare"
    return Effect(reliance.value, edit, label, reliance.tried, reliance.low, reliance.high)
