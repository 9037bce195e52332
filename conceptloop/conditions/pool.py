"""Ranks unlabelled photos by how likely they are to fill a condition's empty cells.

The model's decision cannot find them: it is the shortcut that says "good" of every part on the light bench.
But a photo of a kind that training never had lies far from all training photos in the model's features.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from conceptloop.conditions.backdrops import backdrops_of
from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import Gap
from conceptloop.conditions.probe import STEP, profiles_of
from conceptloop.conditions.probes import PROBES
from conceptloop.progress import Progress, silent
from conceptloop.runtime.data import Dataset, batches

# Gives a batch's logits, and its `pooled` activation maps from fine to coarse.
Describe = Callable[[Tensor], tuple[Tensor, list[Tensor]]]

_KNOWN = 1000  # training pictures to compare with
_OFFERED = 600
_DEEP = 3  # maps; the finest tell more of the light than of the subject
_ODD = 2.5  # robust deviations from its cell's usual distance, at which a photo is as likely odd as not
_NOISE = 0.02


@dataclass(frozen=True)
class Ranked:
    """The candidates, for `offers`."""

    rows: np.ndarray
    cells: np.ndarray
    guessed: np.ndarray  # whether the cell is a guess from the picture, for want of the column
    chances: np.ndarray
    similarity: np.ndarray  # [candidates, candidates], in what the training photos do not share


def pooled(grid: Tensor) -> Tensor:
    """The largest values keep a small defect, which the means would drown."""
    return torch.cat([grid.mean((2, 3)), grid.amax((2, 3))], 1)


def rank_pool(
    describe: Describe,
    device: torch.device,
    condition: Condition,
    missing: Sequence[Gap],
    train: Dataset,
    pool: Dataset,
    progress: Progress = silent,
) -> Ranked:
    """The labels of `pool` are not read."""
    train, places, chances = train.sample(_KNOWN), cells(condition, pool), np.zeros(len(pool))
    if (guessed := (places < 0) & (condition.column is not None)).any():
        places[guessed] = _guess(train, cells(condition, train), pool.take(np.flatnonzero(guessed)), device)
    known = _Known(describe, device, train)
    parts = [known.judge(batch.pictures) for _, batch in batches(pool, device, progress)]
    distance, says = (np.concatenate(column) for column in zip(*parts, strict=True))
    for cell in {gap.cell for gap in missing} & set(places.tolist()):
        inside = places == cell
        off = distance[inside] - np.median(distance[inside])
        odd = expit(off / (1.48 * np.median(abs(off)) + 1e-6) - _ODD)
        wanted = says[inside][:, [gap.label for gap in missing if gap.cell == cell]].sum(1)
        chances[inside] = odd + (1 - odd) * wanted
    rows = np.argsort(-chances, kind="stable")[: min(_OFFERED, np.count_nonzero(chances))]
    return Ranked(rows, places[rows], guessed[rows], chances[rows], known.similarity(pool.take(rows)))


def _guess(train: Dataset, places: np.ndarray, photos: Dataset, device: torch.device) -> np.ndarray:
    """The cell whose photos were taken most alike. The model's features would tell the class instead."""

    def looks(data: Dataset) -> np.ndarray:
        levels = [probe.levels(profiles_of(probe, data, device)).cpu() for probe in PROBES.values()]
        return np.hstack([backdrops_of(data), *levels])

    seen, (present, inverse) = looks(train)[places >= 0], np.unique(places[places >= 0], return_inverse=True)
    centres = np.stack([seen[inverse == cell].mean(0) for cell in range(len(present))])
    scale = (seen - centres[inverse]).std(0) + STEP / 2
    return present[abs((looks(photos)[:, None] - centres) / scale).sum(2).argmin(1)]


class _Known:
    """The training pictures, in features that are standardised so that each map counts equally."""

    def __init__(self, describe: Describe, device: torch.device, train: Dataset) -> None:
        self._describe, self._device = describe, device
        parts = [describe(batch.pictures)[1][-_DEEP:] for _, batch in batches(train, device)]
        maps = [torch.cat(column) for column in zip(*parts, strict=True)]
        self._scales = [(each.mean(0), (each.std(0) + 1e-3) * each.shape[1] ** 0.5) for each in maps]
        self._train = self._features(maps)

    def judge(self, pictures: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the nearest training picture, and the model's probabilities."""
        logits, maps = self._describe(pictures)
        return torch.cdist(self._features(maps), self._train).amin(1).numpy(), logits.softmax(1).cpu().numpy()

    def similarity(self, data: Dataset) -> np.ndarray:
        """The correlations of a Gaussian process that has seen the training pictures."""
        parts = [
            self._features(self._describe(batch.pictures)[1]) for _, batch in batches(data, self._device)
        ]
        both, seen = torch.cat([self._train, *parts]), len(self._train)
        squares = torch.cdist(both, both).square()
        kernel = torch.exp(-2 * squares / squares[:seen, :seen].median().clamp(min=1e-9))
        explained = torch.linalg.solve(kernel[:seen, :seen] + _NOISE * torch.eye(seen), kernel[:seen, seen:])
        left = kernel[seen:, seen:] - kernel[seen:, :seen] @ explained
        deviation = left.diagonal().clamp(min=1e-9).sqrt()
        return (left / deviation / deviation[:, None]).half().numpy()

    def _features(self, maps: list[Tensor]) -> Tensor:
        scaled = [
            (each - mean) / scale for each, (mean, scale) in zip(maps[-_DEEP:], self._scales, strict=True)
        ]
        return torch.cat(scaled, 1).cpu().double()
