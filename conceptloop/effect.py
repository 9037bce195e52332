"""A concept's effect: how many decisions change when it is added or erased."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptloop import edits
from conceptloop.census import Census
from conceptloop.classifier import Classifier
from conceptloop.data import Dataset, chunks, load, take_turns, to_bytes
from conceptloop.findings import Effect
from conceptloop.passes import batch_size, tuned

_TRIALS = 24  # pictures per edit
_FIRST_LOOK = 8  # an edit that changes none of this many decisions is not tried further


@dataclass(frozen=True)
class Pair:
    row: int
    before: np.ndarray
    after: np.ndarray
    predicted_before: int
    predicted_after: int


@dataclass(frozen=True)
class _Trials:
    """Edit `i` changes picture `targets[i]` inside the concept's mask in picture `shapes[i]`.

    It pastes the pixels of picture `sources[i]` there or, without sources, fills the region.
    """

    value: int
    targets: np.ndarray
    shapes: np.ndarray
    sources: np.ndarray | None

    def part(self, rows: slice) -> "_Trials":
        sources = None if self.sources is None else self.sources[rows]
        return _Trials(self.value, self.targets[rows], self.shapes[rows], sources)

    def pictures(self, data: Dataset, device: torch.device) -> Iterator[Tensor]:
        for rows in chunks(len(self.targets), batch_size(device, data.size)):
            pictures = load(data, self.targets[rows], device).pictures
            masks = torch.from_numpy(data.masks_at(self.shapes[rows])).to(device)[:, None]
            region = edits.grow(masks == self.value, edits.rim(data.size))
            if self.sources is None:
                yield edits.fill(pictures, region)
            else:
                yield edits.blend(pictures, load(data, self.sources[rows], device).pictures, region)


def measure_effect(
    model: Classifier, data: Dataset, census: Census, predicted: np.ndarray, value: int
) -> Effect:
    """The larger of the two effects, each net of a control edit of the same shape without the concept.

    `predicted` holds the model's decisions on the untouched pictures. Call it inside `tuned`.
    """

    def changed(trials: _Trials) -> np.ndarray:
        with torch.no_grad():
            decisions = [model(pictures).argmax(1) for pictures in trials.pictures(data, model.device)]
        return torch.cat(decisions).cpu().numpy() != predicted[trials.targets] if decisions else np.zeros(0)

    home, plans = _plan(census, value)
    best = Effect(0.0, "add", home, 0)
    for edit, (trials, control) in plans.items():
        flips = changed(trials.part(slice(_FIRST_LOOK)))
        net = 0.0
        if flips.any():
            flips = np.concatenate([flips, changed(trials.part(slice(_FIRST_LOOK, None)))])
            net = max(0.0, float(flips.mean() - changed(control).mean()))
        if net > best.value or not best.tried:
            best = Effect(net, edit, home, len(flips))
    return best


def illustrate(model: Classifier, data: Dataset, value: int, effect: Effect, count: int = 3) -> list[Pair]:
    """Before and after pictures of the edit behind `effect`, those with a changed decision first."""
    _, plans = _plan(Census.of(data), value)
    if effect.edit not in plans:
        return []
    trials = plans[effect.edit][0].part(slice(_FIRST_LOOK))
    before = load(data, trials.targets, model.device).pictures
    after = torch.cat(list(trials.pictures(data, model.device)))
    with tuned(model, data.size, exact=True), torch.no_grad():
        decisions = model(before).argmax(1).tolist(), model(after).argmax(1).tolist()
    columns = trials.targets.tolist(), to_bytes(before), to_bytes(after), *decisions
    pairs = [Pair(*fields) for fields in zip(*columns, strict=True)]
    return sorted(pairs, key=lambda pair: pair.predicted_before == pair.predicted_after)[:count]


def _plan(census: Census, value: int) -> tuple[int, dict[Literal["add", "erase"], tuple[_Trials, _Trials]]]:
    """The concept's own class, and each edit that can be tried, with its control."""
    rng = np.random.default_rng(value)
    labels, carriers = census.labels, census.carriers([value])
    home = int(census.by_class(census.area([value])).argmax())

    def draw(*choices: np.ndarray) -> np.ndarray:
        """Rows from the first choice that has any."""
        pool = next((choice for choice in choices if choice.any()), choices[-1])
        return take_turns(rng.permutation(np.flatnonzero(pool)), labels)[:_TRIALS]

    own = draw(carriers & (labels == home))
    if not len(own):
        return home, {}
    plans: dict[Literal["add", "erase"], tuple[_Trials, _Trials]] = {}
    others = draw(labels != home)
    if len(others):
        donors = np.resize(own, len(others))
        blank = np.resize(draw(~carriers, labels != home), len(others))
        plans["add"] = _Trials(value, others, donors, donors), _Trials(value, others, donors, blank)
    # The control erases the same shapes from other pictures, where they miss the concept if they can.
    blank = np.resize(draw(~carriers, labels != home, labels == home), len(own))
    plans["erase"] = _Trials(value, own, own, None), _Trials(value, blank, own, None)
    return home, plans
