"""A concept's effect: how many decisions change when it is added or erased."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptloop.concepts.findings import Effect, Finding
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL, Census
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, chunks, load, take_turns, to_bytes
from conceptloop.runtime.passes import batch_size, fast_passes

_SHOWN = 3  # pairs of pictures
_TRIALS = 24  # pictures per edit
_FIRST_LOOK = 8  # an edit that changes none of this many decisions is not tried further

Kind = Literal["add", "erase"]


@dataclass(frozen=True)
class Pair:
    row: int
    before: np.ndarray
    after: np.ndarray
    predicted_before: int
    predicted_after: int


class _Trials:
    """The pictures on which one concept is added and erased, and those edits with their controls."""

    def __init__(self, data: Dataset, census: Census, concept: int, inner: int | None) -> None:
        self._data, self._value, self._inner = data, concept, inner
        self.small = census.usual_area([concept]) <= SMALL
        rng, labels, carriers = np.random.default_rng(concept), census.labels, census.carriers([concept])
        self.home = int(census.by_class(census.area([concept])).argmax())

        def draw(pool: np.ndarray) -> np.ndarray:
            return take_turns(rng.permutation(np.flatnonzero(pool)), labels)[:_TRIALS]

        at_home, others = draw(carriers & (labels == self.home)), draw(labels != self.home)
        self.targets: dict[Kind, np.ndarray] = {"add": others if len(at_home) else at_home, "erase": at_home}
        self._donors = np.resize(at_home, _TRIALS)
        self._blanks = np.resize(draw(labels != self.home if carriers.all() else ~carriers), _TRIALS)

    def edit(
        self, kind: Kind, trials: slice, device: torch.device, *, control: bool = False
    ) -> Iterator[Tensor]:
        """A control erases the same shape somewhere else, or pastes it without the concept.

        What it pastes is the picture's own fill or, for a large shape, part of another picture.
        """
        numbers = np.arange(len(self.targets[kind]))[trials]
        height, width = self._data.size
        for part in chunks(len(numbers), batch_size(device, self._data.size)):
            donors = load(self._data, self._donors[numbers[part]], device)
            region = self._region(donors)
            if kind == "erase":
                moved = region.roll((height // 3, width // 3), (2, 3)) if control else region
                yield edits.fill(donors.pictures, moved)
                continue
            targets = load(self._data, self.targets[kind][numbers[part]], device).pictures
            sources, alpha = donors.pictures, region
            if self.small:  # a seam would look like a defect, whatever lies inside it
                exact = region & ~edits.grow(~region, edits.rim(self._data.size))
                alpha = edits.matte(donors.pictures, region) * exact
                sources = edits.fill(targets, exact) if control else sources
            elif control:
                sources = load(self._data, self._blanks[numbers[part]], device).pictures
            yield edits.blend(targets, sources, alpha)

    def _region(self, donors: Batch) -> Tensor:
        region = edits.complete(donors.pictures, donors.masks == self._value)
        return (
            region
            if self._inner is None
            else region & ~edits.complete(donors.pictures, donors.masks == self._inner)
        )


def measure_effect(
    model: Classifier,
    data: Dataset,
    census: Census,
    predicted: np.ndarray,
    concept: int,
    inner: int | None = None,
) -> Effect:
    """The larger of the two effects, each net of its control. Call it inside `fast_passes`.

    `predicted` holds the decisions on the untouched pictures. For a halo, `inner` is the concept that it
    surrounds, which the edits then leave out.
    """
    trials = _Trials(data, census, concept, inner)

    def changed(kind: Kind, part: slice, *, control: bool = False) -> list[bool]:
        with torch.no_grad():
            edited = trials.edit(kind, part, model.device, control=control)
            decisions = [decision for pictures in edited for decision in model(pictures).argmax(1).tolist()]
        return (np.array(decisions) != predicted[trials.targets[kind][part]]).tolist()

    effects = []
    for kind in trials.targets:
        flips, net = changed(kind, slice(_FIRST_LOOK)), 0.0
        if any(flips):
            flips += changed(kind, slice(_FIRST_LOOK, None))
            upset = sum(changed(kind, slice(None), control=True))
            # A patch on a precise part upsets many decisions by itself, so a small concept is judged on the
            # others (Abbott's correction). Nearly any large patch does, and that must not count as effect.
            left = max(len(flips) - upset, len(flips) / 3) if trials.small else len(flips)
            net = max(0, sum(flips) - upset) / left
        effects.append(Effect(net, kind, trials.home, len(flips)))
    return max(effects, key=lambda effect: effect.value)


def illustrate(model: Classifier, data: Dataset, findings: Mapping[int, Finding]) -> dict[int, list[Pair]]:
    """Before and after pictures of the edit behind each effect, those with a changed decision first."""
    census = Census.of(data)

    def pairs(concept: int, finding: Finding) -> list[Pair]:
        trials, edit = _Trials(data, census, concept, finding.surrounds), finding.effect.edit
        tried = slice(_FIRST_LOOK if finding.effect.value else _SHOWN)
        if not len(rows := trials.targets[edit][tried]):
            return []
        before = load(data, rows, model.device).pictures
        after = torch.cat(list(trials.edit(edit, tried, model.device)))
        decisions = model(before).argmax(1).tolist(), model(after).argmax(1).tolist()
        columns = rows.tolist(), to_bytes(before), to_bytes(after), *decisions
        found = [Pair(*fields) for fields in zip(*columns, strict=True)]
        return sorted(found, key=lambda pair: pair.predicted_before == pair.predicted_after)[:_SHOWN]

    with fast_passes(model, data.size), torch.no_grad():
        return {concept: pairs(concept, finding) for concept, finding in findings.items()}
