"""Where the concepts occur, counted from their masks alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from conceptloop.reliance.importance import CONCEPT_IDS
from conceptloop.runtime.data import Dataset, chunks
from conceptloop.thresholds import THRESHOLDS

SMALL, SPECK = THRESHOLDS.small, THRESHOLDS.speck


@dataclass(frozen=True)
class Census:
    labels: np.ndarray
    pixels: int  # in one picture
    areas: np.ndarray  # [N, CONCEPT_IDS]: the share of each picture that each concept id covers
    contacts: np.ndarray  # [CONCEPT_IDS, CONCEPT_IDS]: pixel edges between two different concepts
    framing: np.ndarray  # [CONCEPT_IDS]: the pixels on the pictures' outermost rows and columns

    @classmethod
    def of(cls, data: Dataset) -> "Census":
        areas = np.zeros((len(data), CONCEPT_IDS), np.float32)
        contacts = np.zeros(CONCEPT_IDS * CONCEPT_IDS, np.int64)
        framing = np.zeros(CONCEPT_IDS, np.int64)
        for rows in chunks(len(data), 64):
            masks = data.masks_at(rows)
            areas[rows] = [np.bincount(mask.ravel(), minlength=CONCEPT_IDS) / mask.size for mask in masks]
            for frame in (masks[:, [0, -1]], masks[:, :, [0, -1]]):
                framing += np.bincount(frame.ravel(), minlength=CONCEPT_IDS)
            for one, other in ((masks[:, 1:], masks[:, :-1]), (masks[:, :, 1:], masks[:, :, :-1])):
                edge = one != other
                contacts += np.bincount(
                    one[edge].astype(int) * CONCEPT_IDS + other[edge], minlength=len(contacts)
                )
        square = contacts.reshape(CONCEPT_IDS, CONCEPT_IDS)
        return cls(data.labels, data.size[0] * data.size[1], areas, square + square.T, framing)

    def area(self, concepts: Iterable[int]) -> np.ndarray:
        """Per picture, the share that these concepts cover together."""
        return self.areas[:, list(concepts)].sum(1)

    def usual_area(self, concepts: Iterable[int]) -> float:
        """The area in the picture that holds the median pixel, which stray pixels do not pull down."""
        areas = np.sort(self.area(concepts))
        return float(areas[np.searchsorted(areas.cumsum(), areas.sum() * 0.499)])

    def least_area(self, concepts: Iterable[int]) -> float:
        """A picture with more than this carries the concept."""
        return SPECK * self.usual_area(concepts)

    def carriers(self, concepts: Iterable[int]) -> np.ndarray:
        concepts = list(concepts)
        return self.area(concepts) > self.least_area(concepts)

    def by_class(self, per_picture: np.ndarray, classes: int = 0) -> np.ndarray:
        """The mean of a per-picture number in each class."""
        counts = np.bincount(self.labels, minlength=classes)
        return np.bincount(self.labels, per_picture, minlength=classes) / counts.clip(min=1)

    def home(self, concepts: Iterable[int]) -> int:
        """The class that shows most of these concepts."""
        return int(self.by_class(self.area(concepts)).argmax())

    def lacking(self, concepts: list[int], classes: int = 0) -> np.ndarray:
        """Per class, whether it shows these concepts less than half as often as another."""
        shares = self.by_class(self.carriers(concepts), classes)
        return shares < shares.max() / 2

    def is_small(self, concepts: list[int]) -> bool:
        """Whether a hole of their shape can be filled from its surroundings."""
        thin = self._thickness(concepts) <= THRESHOLDS.thin
        return self.usual_area(concepts) <= (THRESHOLDS.small_if_thin if thin else SMALL)

    def is_outer(self, concepts: list[int]) -> bool:
        """Whether they reach the pictures' edges about as often as their area would have it, or more.

        Backgrounds do, and what a photo was taken of does not.
        """
        area = self.area(concepts).mean()
        return bool(area and self.framing[concepts].sum() / self.framing.sum() >= THRESHOLDS.most * area)

    def _thickness(self, concepts: list[int]) -> float:
        """Area over border, as a share of the picture's side: half the width of a stripe."""
        border = self.contacts[concepts].sum() - self.contacts[np.ix_(concepts, concepts)].sum()
        return float(self.area(concepts).sum() * self.pixels**0.5 / max(1, border))

    def border_share(self, concept: int, other: int) -> float:
        """The share of `concept`'s border that it has with `other`."""
        return float(self.contacts[concept, other] / max(1, self.contacts[concept].sum()))
