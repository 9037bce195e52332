"""Where the concepts occur, counted from their masks alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from conceptloop.data import Dataset, chunks
from conceptloop.importance import VALUES

SMALL = 0.12  # of the picture: a concept up to this size is a spot, which its surroundings can fill
SPECK = 0.15  # of a concept's usual area: a picture with less has only stray pixels of it


@dataclass(frozen=True)
class Census:
    labels: np.ndarray
    pixels: int  # in one picture
    areas: np.ndarray  # [N, VALUES]: the share of each picture that each mask value covers
    contacts: np.ndarray  # [VALUES, VALUES]: pixel edges between two different values

    @classmethod
    def of(cls, data: Dataset) -> "Census":
        areas = np.zeros((len(data), VALUES), np.float32)
        contacts = np.zeros(VALUES * VALUES, np.int64)
        for rows in chunks(len(data), 64):
            masks = data.masks_at(rows)
            areas[rows] = [np.bincount(mask.ravel(), minlength=VALUES) / mask.size for mask in masks]
            for one, other in ((masks[:, 1:], masks[:, :-1]), (masks[:, :, 1:], masks[:, :, :-1])):
                edge = one != other
                contacts += np.bincount(one[edge].astype(int) * VALUES + other[edge], minlength=len(contacts))
        square = contacts.reshape(VALUES, VALUES)
        return cls(data.labels, data.size[0] * data.size[1], areas, square + square.T)

    def area(self, values: Iterable[int]) -> np.ndarray:
        """Per picture, the share that these values cover together."""
        return self.areas[:, list(values)].sum(1)

    def usual_area(self, values: Iterable[int]) -> float:
        """The area in the picture that holds the median pixel, which stray pixels do not pull down."""
        areas = np.sort(self.area(values))
        return float(areas[np.searchsorted(areas.cumsum(), areas.sum() * 0.499)])

    def least_area(self, values: Iterable[int]) -> float:
        """A picture with more than this carries the concept."""
        return SPECK * self.usual_area(values)

    def carriers(self, values: Iterable[int]) -> np.ndarray:
        values = list(values)
        return self.area(values) > self.least_area(values)

    def by_class(self, per_picture: np.ndarray, classes: int = 0) -> np.ndarray:
        """The mean of a per-picture number in each class."""
        counts = np.bincount(self.labels, minlength=classes)
        return np.bincount(self.labels, per_picture, minlength=classes) / counts.clip(min=1)

    def thickness(self, values: list[int]) -> float:
        """Area over border, as a share of the picture's side: half the width of a stripe."""
        border = self.contacts[values].sum() - self.contacts[np.ix_(values, values)].sum()
        return float(self.area(values).sum() * self.pixels**0.5 / max(1, border))

    def border_share(self, value: int, other: int) -> float:
        """The share of `value`'s border that it has with `other`."""
        return float(self.contacts[value, other] / max(1, self.contacts[value].sum()))
