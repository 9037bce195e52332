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

from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import Gap
from conceptloop.progress import Progress, silent
from conceptloop.runtime.data import Dataset, batches

# Gives a batch's logits, and its `pooled` activation maps from fine to coarse.
Describe = Callable[[Tensor], tuple[Tensor, list[Tensor]]]

_KNOWN = 1000  # training pictures to compare with
_OFFERED = 600
_DEEP = 3  # maps; the finest tell more of the light than of the subject
_ODD = 2.5  # robust deviations from its cell's usual distance, at which a photo is as likely odd as not
_NOISE = 0.02
_RIDGE = 0.1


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
    train = train.sample(_KNOWN)
    known = _Known(describe, device, train, cells(condition, train), len(condition.cell_names))
    parts = [known.judge(batch.pictures) for _, batch in batches(pool, device, progress)]
    distance, guess, says = (np.concatenate(column) for column in zip(*parts, strict=True))
    places = cells(condition, pool)
    guessed = (places < 0) & (condition.column is not None)
    places, chances = np.where(guessed, guess, places), np.zeros(len(pool))
    for cell in {gap.cell for gap in missing} & set(places.tolist()):
        inside = places == cell
        off = distance[inside] - np.median(distance[inside])
        odd = expit(off / (1.48 * np.median(abs(off)) + 1e-6) - _ODD)
        wanted = says[inside][:, [gap.label for gap in missing if gap.cell == cell]].sum(1)
        chances[inside] = odd + (1 - odd) * wanted
    rows = np.argsort(-chances, kind="stable")[: min(_OFFERED, np.count_nonzero(chances))]
    return Ranked(rows, places[rows], guessed[rows], chances[rows], known.similarity(pool.take(rows)))


class _Known:
    """The training pictures, in features that are standardised so that each map counts equally."""

    def __init__(
        self, describe: Describe, device: torch.device, train: Dataset, places: np.ndarray, count: int
    ) -> None:
        self._describe, self._device = describe, device
        parts = [self._described(batch.pictures)[1] for _, batch in batches(train, device)]
        maps = [torch.cat(column) for column in zip(*parts, strict=True)]
        self._scales = [(part.mean(0), (part.std(0) + 1e-3) * part.shape[1] ** 0.5) for part in maps]
        fine, self._deep = self._standardised(maps)
        # How a photo was taken shows in the finest map, so a ridge regression on it guesses the cell.
        fine = fine[places >= 0]
        targets = torch.eye(count, dtype=fine.dtype)[places[places >= 0]]
        self._centre, self._base = fine.mean(0), targets.mean(0)
        fine = fine - self._centre
        self._slopes = torch.linalg.solve(fine.T @ fine + _RIDGE * torch.eye(fine.shape[1]), fine.T @ targets)

    def judge(self, pictures: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distance to the nearest training picture, the likely cell, and the model's probabilities."""
        logits, maps = self._described(pictures)
        fine, deep = self._standardised(maps)
        cell = ((fine - self._centre) @ self._slopes + self._base).argmax(1)
        return torch.cdist(deep, self._deep).amin(1).numpy(), cell.numpy(), logits.softmax(1).numpy()

    def similarity(self, data: Dataset) -> np.ndarray:
        """The correlations of a Gaussian process that has seen the training pictures."""
        parts = [
            self._standardised(self._described(batch.pictures)[1])[1]
            for _, batch in batches(data, self._device)
        ]
        both, seen = torch.cat([self._deep, *parts]), len(self._deep)
        squares = torch.cdist(both, both).square()
        kernel = torch.exp(-2 * squares / squares[:seen, :seen].median().clamp(min=1e-9))
        explained = torch.linalg.solve(kernel[:seen, :seen] + _NOISE * torch.eye(seen), kernel[:seen, seen:])
        left = kernel[seen:, seen:] - kernel[seen:, :seen] @ explained
        deviation = left.diagonal().clamp(min=1e-9).sqrt()
        return (left / deviation / deviation[:, None]).half().numpy()

    def _described(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        logits, maps = self._describe(pictures)
        return logits.cpu(), [each.cpu().double() for each in maps]

    def _standardised(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        scaled = [(each - mean) / scale for each, (mean, scale) in zip(maps, self._scales, strict=True)]
        return scaled[0], torch.cat(scaled[-_DEEP:], 1)
