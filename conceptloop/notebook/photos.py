"""A notebook's photos, and their splits."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptloop.errors import Refusal
from conceptloop.images.entries import Entry
from conceptloop.images.sources import File
from conceptloop.images.splits import divide
from conceptloop.notebook.feeding import Feed
from conceptloop.progress import silent
from conceptloop.runtime.data import Dataset


@dataclass(frozen=True)
class Photos:
    """`data` is the user's training set. A split that they did not give is held out of it."""

    data: Dataset
    feed: Feed
    classes: int
    drawn: np.ndarray  # the split of each row
    given: dict[str, Dataset]

    @classmethod
    def of(cls, data: Dataset, feed: Feed, classes: int, **given: Any) -> "Photos":
        _check_labels(data, "train", classes)
        if len(np.unique(data.labels)) < 2:
            raise Refusal("train has photos of one class only. It needs at least two.")
        return cls(data, feed, classes, _draw(data), {}).joined(**given)

    def joined(self, **given: Any) -> "Photos":
        """With these further Datasets, by the names of their splits."""
        read = {name: self.read(source, name) for name, source in given.items() if source is not None}
        return replace(self, given=self.given | read)

    def read(self, source: Any, name: str) -> Dataset:
        data, _ = self.feed.read(source, name, silent)
        _check_labels(data, name, self.classes)
        if data.size != self.data.size:
            raise Refusal(
                f"The pictures of {name} have the size {data.size}, and those of train {self.data.size}."
            )
        return data

    @property
    def train_rows(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.drawn, ["train", *self.given]))

    def rows(self, name: str) -> np.ndarray:
        """Those of `data` that are in this split."""
        return (
            self.train_rows
            if name == "train"
            else np.flatnonzero((self.drawn == name) & (name not in self.given))
        )

    def split(self, name: str) -> Dataset:
        return self.given.get(name) or self.data.take(self.rows(name))


def _draw(data: Dataset) -> np.ndarray:
    """As an import does it, so that copies of one picture share a split."""
    entries = [Entry(File(str(row), 0, bytes), str(label)) for row, label in enumerate(data.labels)]
    hashes = [
        hashlib.sha256(data.pictures[np.array([row])].tobytes()).hexdigest() for row in range(len(data))
    ]
    splits = divide(entries, hashes).splits
    return np.array([splits.get(row, "train") for row in range(len(data))])


def _check_labels(data: Dataset, name: str, classes: int) -> None:
    if data.labels.max() >= classes:
        raise Refusal(
            f"{name} has the label {data.labels.max()}, but the model's classes are 0 to {classes - 1}."
        )
