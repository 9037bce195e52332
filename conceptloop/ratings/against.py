"""Real counter-examples: untouched photos that go against their class.

They are found from masks, colours and columns alone. No model has a say, so they are the same in every run.
"""

from dataclasses import dataclass

import numpy as np

from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import unusual
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Dataset, chunks
from conceptloop.thresholds import THRESHOLDS

_SHADES = 4  # of each of red, green and blue
_ROUGHNESS = (4, 8, 16, 32, 64)  # differences between neighbouring pixels, of 765
_RIDGE = 0.05


@dataclass(frozen=True)
class Against:
    pictures: np.ndarray  # bool [N]
    # The kinds of photo that would count, there or not: a class, with another class's look or in a cell.
    kinds: list[tuple[int, int | str]]


def against_mark(concepts: list[int], taught: Census, census: Census) -> Against:
    """With a mark that their class lacks in training, or without one that it mostly has."""
    least, classes = taught.least_area(concepts), max(taught.labels.max(), census.labels.max(initial=0)) + 1
    shares = taught.by_class(taught.area(concepts) > least, classes)
    rare = taught.lacking(concepts, classes)
    odd = np.where(census.area(concepts) > least, rare[census.labels], shares[census.labels] > 0.5)
    return Against(odd & rare.any(), [])


def against_condition(condition: Condition, data: Dataset) -> Against:
    """In a cell that is unusual for their class."""
    odd, places = unusual(condition.counts), cells(condition, data)
    kinds: list[tuple[int, int | str]] = [
        (label, condition.cell_names[cell]) for label, cell in np.argwhere(odd).tolist()
    ]
    return Against(odd[data.labels, places] & (places >= 0), kinds)


class Backgrounds:
    """Tells the class from the colours and roughness of a region alone, by ridge regression."""

    def __init__(self, concepts: list[int], train: Dataset) -> None:
        self._concepts = concepts
        features, labels = self._features(train), train.labels
        counts = np.bincount(labels)
        weights = 1 / (counts[labels] * np.count_nonzero(counts))
        self._mean = weights @ features
        centred, wanted = features - self._mean, np.eye(len(counts))[labels]
        spread = (centred.T * weights) @ centred
        ridge = (_RIDGE * spread.trace() + 1e-12) * np.eye(len(spread))
        self._slopes = np.linalg.solve(spread + ridge, (centred.T * weights) @ wanted)
        self._base = weights @ wanted
        # A background tells a class if most of its photos are known by it, and few others taken for it.
        said = (centred @ self._slopes + self._base).argmax(1)
        right, claimed = (np.bincount(said, weights * hits, len(counts)) for hits in (said == labels, 1))
        self._told = (right > 0) & (right >= THRESHOLDS.most * np.maximum(claimed, self._base))

    def against(self, data: Dataset) -> Against:
        """Before a background that is clearly another class's, or clearly not their own class's."""
        told = np.flatnonzero(self._told).tolist()
        pairs = [(label, other) for label in np.flatnonzero(self._base).tolist() for other in told]
        kinds: dict[int, int | str] = {label: other for label, other in pairs if label != other}
        for label in set(told) - kinds.keys():
            kinds[label] = next((other for other, _ in pairs if other != label), label)
        if not len(data):
            return Against(np.zeros(0, bool), sorted(kinds.items()))
        scores = (self._features(data) - self._mean) @ self._slopes + self._base
        said, labels = scores.argmax(1), data.labels.clip(max=len(self._told) - 1)
        clear = scores.max(1) - scores[np.arange(len(data)), labels] > 1 - THRESHOLDS.most
        return Against(clear & (self._told[said] | self._told[labels]), sorted(kinds.items()))

    def _features(self, data: Dataset) -> np.ndarray:
        features = []
        for rows in chunks(len(data), 64):
            pictures = data.pictures[rows].astype(np.int16)
            inside = np.isin(data.masks_at(rows)[:, :-1:2, :-1:2], self._concepts)
            sampled = pictures[:, :-1:2, :-1:2]
            colours = (sampled * _SHADES // 256) @ (_SHADES ** np.arange(3))
            rough = np.digitize(abs(sampled - pictures[:, 1::2, 1::2]).sum(3), _ROUGHNESS) + _SHADES**3
            for bins, region in zip(np.stack([colours, rough], -1), inside, strict=True):
                counts = np.bincount(bins[region].ravel(), minlength=_SHADES**3 + len(_ROUGHNESS) + 1)
                features.append(np.sqrt(counts / max(region.sum(), THRESHOLDS.small * region.size)))
        return np.array(features)
