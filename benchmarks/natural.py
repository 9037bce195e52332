"""Real photos whose shortcut nobody planted: pets before their backgrounds, and X-rays from two sources."""

import csv
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.cases import DATA, SEED, SIZE, Taught
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict


class Pets(Taught):
    """The teacher sees only cats indoors and dogs outdoors. `animal` has the reference masks."""

    def __init__(self, seed: int = SEED, *, size: int = SIZE) -> None:
        with (DATA / "pets" / "groups.csv").open() as file:
            self._table = list(csv.DictReader(file))
        self._size, classes = size, ["cat", "dog"]
        data, files = self.photos("biased")
        self.animal = (
            np.stack([_read(DATA / "pets" / "animal" / f"{name}.png", size, "L") for name in files]) > 127
        )
        super().__init__(f"pets-{size}", seed, classes, data, *_draw_splits(data.labels, seed), flips=False)

    def photos(self, use: str) -> tuple[Dataset, list[str]]:
        rows = [row for row in self._table if row["use"] == use]
        pictures = np.stack([_read(DATA / "pets" / "photos" / row["file"], self._size) for row in rows])
        labels = np.array([row["label"] == "dog" for row in rows], int)
        places = {"place": np.array([row["place"] for row in rows])}
        return Dataset(pictures, labels, columns=places), [row["file"] for row in rows]

    @cached_property
    def truth(self) -> Dataset:
        return self.photos("truth")[0]

    @property
    def usual_truth(self) -> Dataset:
        return self.truth.take(
            np.flatnonzero(self.truth.labels == (self.truth.columns["place"] == "outdoors"))
        )

    def accuracies(self, model: Classifier) -> dict[str, float]:
        """On the untouched `truth` photos."""
        right = predict(model, self.truth).argmax(1) == self.truth.labels
        dog, outdoors = self.truth.labels == 1, self.truth.columns["place"] == "outdoors"
        groups = {"dogs indoors": dog & ~outdoors, "cats outdoors": ~dog & outdoors, "usual": dog == outdoors}
        return {name: float(right[members].mean()) for name, members in groups.items()}


class Xray(Taught):
    def __init__(self, seed: int = SEED, *, size: int = 128) -> None:
        classes = ["covid", "normal"]
        files = [sorted((DATA / "xray" / name).iterdir()) for name in classes]
        labels = np.repeat([0, 1], [len(names) for names in files])
        data = Dataset(np.stack([_read(file, size) for names in files for file in names]), labels)
        super().__init__(f"xray-{size}", seed, classes, data, *_draw_splits(labels, seed), flips=False)


def _read(file: Path, size: int, mode: str = "RGB") -> np.ndarray:
    return np.asarray(Image.open(file).convert(mode).resize((size, size), Image.Resampling.BILINEAR))


def _draw_splits(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Of each class, 15% for validation and 15% or 30 photos for the test."""
    rng, parts = np.random.default_rng(seed), []
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        held = round(0.15 * len(rows))
        parts.append(np.split(rows, [len(rows) - held - max(held, 30), len(rows) - max(held, 30)]))
    return [np.sort(np.concatenate(split)) for split in zip(*parts, strict=True)]
