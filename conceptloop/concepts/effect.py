"""A concept's effect: how many decisions change when it is added or erased."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptloop.concepts.findings import Effect, Finding
from conceptloop.reliance.census import Census
from conceptloop.reliance.estimate import Reliance
from conceptloop.reliance.trials import Change, Tester
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, chunks, load, take_turns, to_bytes
from conceptloop.runtime.passes import batch_size, fast_passes
from conceptloop.thresholds import THRESHOLDS

SHOWN = 3  # pairs of pictures
_TRIALS = 24  # pictures per edit
_FIRST_LOOK = 8  # an edit that changes none of this many decisions is not tried further

Kind = Literal["add", "erase"]
_CHANGES: dict[Kind, Change] = {"add": "added", "erase": "erased"}


@dataclass(frozen=True)
class Pair:
    row: int
    before: np.ndarray
    after: np.ndarray
    predicted_before: int
    predicted_after: int


class _Trials:
    """A concept is added to pictures of the other classes, and erased from those of its own."""

    def __init__(
        self, tester: Tester, data: Dataset, census: Census, concept: int, inner: int | None
    ) -> None:
        self._tester, self._data = tester, data
        self.target = tester.target([concept], spared=[inner] if inner else [])
        rng, at_home = np.random.default_rng(concept), census.labels == self.target.home

        def draw(pool: np.ndarray) -> np.ndarray:
            return take_turns(rng.permutation(np.flatnonzero(pool)), census.labels)[:_TRIALS]

        self.rows: dict[Kind, np.ndarray] = {
            "add": draw(self.target.takes("added", census) & ~at_home & bool(self.target.least_area)),
            "erase": draw(self.target.takes("erased", census) & at_home),
        }

    def edit(
        self, kind: Kind, part: slice, device: torch.device, *, control: bool = False
    ) -> Iterator[Tensor]:
        rows, rng = self.rows[kind][part], np.random.default_rng([*self.target.concepts, part.start or 0])
        for chunk in chunks(len(rows), batch_size(device, self._data.size)):
            batch = load(self._data, rows[chunk], device)
            yield self._tester.edit(self.target, _CHANGES[kind], batch, rng, control=control)


def measure_effect(
    model: Classifier,
    data: Dataset,
    census: Census,
    predicted: np.ndarray,
    concept: int,
    inner: int | None = None,
    *,
    tester: Tester | None = None,
) -> Effect:
    """The larger of the two effects, each net of its control. Call it inside `fast_passes`.

    `predicted` holds the decisions on the untouched pictures. For a halo, `inner` is the concept that it
    surrounds, which the edits then leave out. A `tester` brings donors other than `data` itself.
    """
    trials = _Trials(tester or Tester(data, census, model.device), data, census, concept, inner)
    first, rest = slice(_FIRST_LOOK), slice(_FIRST_LOOK, None)

    def changed(kind: Kind, part: slice, *, control: bool = False) -> np.ndarray:
        with torch.no_grad():
            edited = trials.edit(kind, part, model.device, control=control)
            decisions = [decision for pictures in edited for decision in model(pictures).argmax(1).tolist()]
        return np.array(decisions) != predicted[trials.rows[kind][part]]

    effects = []
    for kind in trials.rows:
        by_edit = by_control = changed(kind, first)
        if by_edit.any():
            by_edit = np.concatenate([by_edit, changed(kind, rest)])
            by_control = np.concatenate([changed(kind, part, control=True) for part in (first, rest)])
        found = Reliance.of(by_edit, by_control)
        effects.append(Effect(found.value, kind, trials.target.home, found.tried, found.low, found.high))
    return max(effects, key=lambda effect: (effect.value, effect.tried > 0))


def illustrate(model: Classifier, data: Dataset, findings: Mapping[int, Finding]) -> dict[int, list[Pair]]:
    """Before and after pictures of the edit behind each effect, those with a changed decision first."""
    census = Census.of(data)
    tester = Tester(data, census, model.device)

    def pairs(concept: int, finding: Finding) -> list[Pair]:
        trials = _Trials(tester, data, census, concept, finding.surrounds)
        kind: Kind = "add" if finding.effect.edit == "add" else "erase"
        tried = slice(_FIRST_LOOK if finding.effect.value else SHOWN)
        if not len(rows := trials.rows[kind][tried]):
            return []
        before = load(data, rows, model.device).pictures
        after = torch.cat(list(trials.edit(kind, tried, model.device)))
        found = telling_first(model, rows, before, after)
        if kind == "add":
            subjects = ~np.isin(
                data.masks_at(np.array([pair.row for pair in found])), [*tester.outer, concept]
            )
            found = [pair for pair, subject in zip(found, subjects, strict=True) if _spares(pair, subject)]
        return found[:SHOWN]

    with fast_passes(model, data.size), torch.no_grad():
        return {concept: pairs(concept, finding) for concept, finding in findings.items()}


def telling_first(model: Classifier, rows: np.ndarray, before: Tensor, after: Tensor) -> list[Pair]:
    """The pairs with a changed decision come first."""
    size = batch_size(model.device, (before.shape[2], before.shape[3]))
    decisions = (
        torch.cat([model(part) for part in side.split(size)]).argmax(1).tolist() for side in (before, after)
    )
    columns = rows.tolist(), to_bytes(before), to_bytes(after), *decisions
    found = [Pair(*fields) for fields in zip(*columns, strict=True)]
    return sorted(found, key=lambda pair: pair.predicted_before == pair.predicted_after)


def _spares(pair: Pair, subject: np.ndarray) -> bool:
    """Whether the paste leaves most of the subject in sight."""
    kept = (pair.before == pair.after).all(2)
    return bool((kept & subject).sum() >= THRESHOLDS.most * subject.sum())
