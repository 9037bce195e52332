"""Castings whose class goes with how they were photographed, each with the truth in untouched photos."""

import csv

import numpy as np

from benchmarks.cases import DATA, SPLITS, Taught, read_photos
from benchmarks.conditions_planting import PLANTS, planted
from conceptloop.repair.training import train
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict

_DEFECT, _GOOD = 0, 1


class _Castings(Taught):
    truth: Dataset  # with the column "group"
    teacher_epochs = 2

    def train_teacher(self, model: Classifier) -> None:
        splits = self.data.take(self.train), self.data.take(self.val)
        train(model, *splits, epochs=self.teacher_epochs, flips=True, seed=self.seed)

    def groups(self, model: Classifier) -> list[float]:
        """The accuracy on defects and on good parts, on one side of the condition and then on the other."""
        right, places = predict(model, self.truth).argmax(1) == self.truth.labels, self.truth.columns["group"]
        return [float(right[places == group].mean()) for group in np.unique(places)]


class Planted(_Castings):
    """Every good part has the plants, such as "margin+grain". With `halves`, the classes are drawn by lot."""

    def __init__(self, plants: str, seed: int, size: int, *, halves: bool = False) -> None:
        classes, photos, labels = read_photos("casting", size)
        rng, counts = np.random.default_rng(seed), SPLITS["casting"]
        labels = rng.permutation(labels) if halves else labels
        rows = np.stack(
            [rng.permutation(np.flatnonzero(labels == c))[: sum(counts)] for c in (0, 1)], 1
        ).ravel()
        clean, labels = photos[rows], labels[rows]
        self.probes = [PLANTS[name][0] for name in plants.split("+") if name]
        changed = planted(clean, plants, seed)
        splits = np.split(np.arange(len(rows)), 2 * np.cumsum(counts[:2]))
        data = Dataset(np.where((labels == _GOOD)[:, None, None, None], changed, clean), labels)
        super().__init__(
            f"condition-{plants or 'none'}{'-halves' * halves}-{size}", seed, classes, data, *splits
        )
        both = np.tile(labels[self.test], 2)
        groups = 2 * np.repeat([0, 1], len(self.test)) + both
        self.truth = Dataset(
            np.concatenate([clean[self.test], changed[self.test]]), both, columns={"group": groups}
        )


class Benches(_Castings):
    """200 defects from the dark bench, 200 good parts from the light one, and `odd` of each from the other.

    Those are the training photos. Validation and test photos come in the same proportions.
    """

    teacher_epochs = 4

    def __init__(self, odd: int, seed: int, size: int) -> None:
        classes, photos, labels = read_photos("casting", size)
        with (DATA / "casting-benches.csv").open() as file:
            light = np.array([bench == "light" for _, bench in sorted(list(csv.reader(file))[1:])])
        rng, against, group = np.random.default_rng(seed), light == (labels == _DEFECT), 2 * light + labels
        parts = []
        for members in (np.flatnonzero(group == each) for each in range(4)):
            count = odd if against[members[0]] else 200
            parts.append(np.split(rng.permutation(members), np.cumsum([count, count // 5, count // 5])))
        *splits, rest = (np.concatenate(split) for split in zip(*parts, strict=True))
        self.truth = Dataset(photos[rest], labels[rest], columns={"group": group[rest]})
        self.against = against[rest]
        super().__init__(f"benches-{odd}-{size}", seed, classes, Dataset(photos, labels), *splits)
