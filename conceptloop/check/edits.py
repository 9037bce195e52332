"""Which edits the check makes: each flag by itself, and then all together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from conceptloop.check.evidence import Edit
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.moving import movable, moved
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.census import Census
from conceptloop.reliance.trials import Change, Target, Tester
from conceptloop.runtime.data import Batch

# Takes a batch, its rows, a generator, and whether to make the control.
Editing = Callable[[Batch, np.ndarray, np.random.Generator, bool], Tensor]

_CHANGES: tuple[Change, ...] = ("erased", "added")


@dataclass(frozen=True)
class Planned:
    edit: Edit
    concepts: list[int]
    takes: np.ndarray  # bool [N]: the pictures that it can be made on
    make: Editing


def planned_edits(plan: Plan, tester: Tester, census: Census) -> Iterator[Planned]:
    """`census` is that of the held-out pictures."""
    marks = [tester.target(mark, "mark") for mark in plan.marks]
    whole = [tester.target(plan.surroundings, "look" if plan.look else "outer")] if plan.surroundings else []
    parts = whole if plan.look else [tester.target([concept]) for concept in plan.surroundings]
    probes = [
        Planned("moved", [concept], movable(condition, census.labels), partial(_move, condition))
        for concept, condition in plan.conditions.items()
        if condition.probe
    ]

    def planned(target: Target, change: Change, among: np.ndarray | bool = True) -> Planned:
        return Planned(
            change,
            target.concepts,
            target.takes(change, census) & among,
            partial(_edit, tester, target, change),
        )

    yield from (planned(target, change) for target in marks + parts for change in _CHANGES)
    # What a mask leaves behind can only tell the class if the mark's presence does.
    yield from (planned(mark, "widened") for mark in marks if plan.census.lacking(mark.concepts).any())
    yield from probes
    if len(marks) + len(parts) + len(probes) > 1:
        # Every picture loses what speaks for its class, and gets what speaks for another.
        steps = [planned(mark, "erased", census.labels == mark.home) for mark in marks]
        steps += [planned(target, change) for target in whole for change in _CHANGES]
        steps += [planned(mark, "added", census.labels != mark.home) for mark in marks] + probes
        concepts = sorted({concept for step in steps for concept in step.concepts})
        yield Planned("swapped", concepts, np.any([step.takes for step in steps], 0), partial(_chain, steps))


def _edit(
    tester: Tester,
    target: Target,
    change: Change,
    batch: Batch,
    _rows: np.ndarray,
    rng: np.random.Generator,
    control: bool,
) -> Tensor:
    return tester.edit(target, change, batch, rng, control=control)


def _move(
    condition: Condition, batch: Batch, _rows: np.ndarray, rng: np.random.Generator, control: bool
) -> Tensor:
    return moved(condition, batch.pictures, batch.labels.cpu().numpy(), rng)[control]


def _chain(
    steps: list[Planned], batch: Batch, rows: np.ndarray, rng: np.random.Generator, control: bool
) -> Tensor:
    pictures = batch.pictures.clone()
    for step in steps:
        if (takes := step.takes[rows]).any():
            chosen = torch.from_numpy(takes).to(pictures.device)
            part = Batch(pictures[chosen], batch.labels[chosen], batch.masks[chosen])
            pictures[chosen] = step.make(part, rows[takes], rng, control)
    return pictures
