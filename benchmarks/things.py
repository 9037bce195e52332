"""Concepts and outlines against true masks: `python -m benchmarks.things [CASE...] [--general]`."""

import argparse
import time
from collections.abc import Callable
from functools import cached_property
from statistics import fmean

import numpy as np
from scipy import ndimage

from benchmarks.cases import SEED, SIZE, Case, Taught
from benchmarks.natural import Pets
from benchmarks.results import print_table
from benchmarks.things_scenes import SCENES, compose
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.extraction import extract
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.outlines import AROUND, THING, exact
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.subject import learn_subject
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, sample_rows

_SPLITS = (180, 40, 80)  # train, validation and test pictures per class
_OUTLINED = 8
_JUDGED = 256
_MARKS = ("mark", "half", "timestamp", "rare", "watermark", "pen", "sticker", "backdrop", "table")


class Scene(Taught):
    """Each class has its own kind of background. `subject` has the exact masks."""

    def __init__(self, name: str, seed: int = SEED) -> None:
        numbers = np.random.default_rng(seed).permutation(sum(_SPLITS)).repeat(2)
        labels = np.arange(len(numbers)) % 2
        self._scene = name, numbers, labels
        pictures, self.subject = compose(name, numbers, labels, labels, seed)
        splits = np.split(np.arange(len(labels)), 2 * np.cumsum(_SPLITS[:2]))
        super().__init__(name, seed, ["first", "second"], Dataset(pictures, labels), *splits)

    @cached_property
    def swapped(self) -> Dataset:
        """The test subjects before the other class's backgrounds."""
        name, numbers, labels = self._scene
        numbers, labels = numbers[self.test], labels[self.test]
        return Dataset(compose(name, numbers, labels, 1 - labels, self.seed)[0], labels)

    def group_accuracies(self, model: Classifier) -> np.ndarray:
        """`[usual, swapped background] × class`."""
        sides = self.data.take(self.test), self.swapped
        right = [predict(model, side).argmax(1) == side.labels for side in sides]
        return np.array([np.bincount(self.swapped.labels, hits) / _SPLITS[2] for hits in right])


def off_subject(masks: np.ndarray, subject: np.ndarray) -> list[int]:
    """The simulated expert flags each concept that lies at least three quarters off the subject."""
    on, off = (np.bincount(masks[part], minlength=256) for part in (subject, ~subject))
    return np.flatnonzero((off > 0) & (off >= 3 * on)).tolist()


def box(mask: np.ndarray) -> np.ndarray:
    outline = np.zeros(mask.shape, np.int8)
    outline[ndimage.find_objects(mask.astype(int))[0]] = AROUND
    return outline


def stroke(mask: np.ndarray) -> np.ndarray:
    """A thin wavy line along the subject's longer axis, which ignores its edges."""
    places = np.argwhere(mask)
    spreads, axes = np.linalg.eigh(np.cov(places.T))
    along = np.linspace(-1.5, 1.5, 4 * len(mask))
    line = places.mean(0) + (np.stack([0.8 * np.sin(5 * along), along], 1) * np.sqrt(spreads)) @ axes.T
    drawn = np.zeros_like(mask)
    drawn[tuple(line.round().astype(int).clip(0, len(mask) - 1).T)] = True
    return ndimage.binary_dilation(drawn, iterations=len(mask) // 80 + 1).astype(np.int8) * THING


OUTLINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {"masks": exact, "boxes": box, "strokes": stroke}


def measure_surroundings(name: str, seed: int, general: GeneralNetwork | None) -> list[float]:
    """The shares of background and subject that are flagged, then the IoU from each kind of outline."""
    case = Pets(seed) if name == "pets" else Scene(name, seed)
    subject = (case.animal if isinstance(case, Pets) else case.subject)[case.train]
    model, train = case.teacher, case.data.take(case.train)
    shown = np.flatnonzero(subject.any((1, 2)))
    outlined = shown[sample_rows(train.labels[shown], _OUTLINED, seed)]
    judged = np.setdiff1d(sample_rows(train.labels, _JUDGED, seed), outlined)

    def masks_of(segmenter: Segmenter) -> np.ndarray:
        return np.concatenate(list(segmenter.masks(model, train.take(judged))))

    masks, truth = masks_of(fit_concepts(model, train, general=general, seed=seed).segmenter), subject[judged]
    flagged = np.isin(masks, off_subject(masks, truth))
    figures = [float(flagged[~truth].mean()), float(flagged[truth].mean())]
    for outline in OUTLINES.values():
        outlines = {int(row): outline(subject[row]) for row in outlined}
        figures.append(_overlap(masks_of(learn_subject(model, train, outlines, general=general)) > 0, truth))
    return figures


def measure_mark(name: str, seed: int, size: int, general: GeneralNetwork | None) -> list[float | None]:
    """The first flagged concept's place, the number of concepts, their IoU, and CPU seconds."""
    case = Case(name, seed, size=size)
    model, truth, started = case.teacher, case.truth[case.train], time.process_time()
    found = extract(model, case.data.take(case.train), general=general, seed=seed)
    seconds, order = time.process_time() - started, list(found.findings)
    flagged = case.on_artefact(found.masks, order, truth)
    place = order.index(flagged[0]) + 1 if flagged else None
    return [place, len(order), _overlap(np.isin(found.masks, flagged), truth), seconds]


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    return float((one & other).sum() / (one | other).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["pets", *SCENES, *_MARKS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[SEED, SEED + 1, SEED + 2])
    parser.add_argument("--size", type=int, default=SIZE, help="of the pictures with planted marks")
    parser.add_argument("--general", action="store_true", help="outline with the general-purpose network")
    arguments = parser.parse_args()
    general, seeds = GeneralNetwork(download=True) if arguments.general else None, arguments.seeds
    print_table(
        ["Case", "Background flagged", "Subject flagged", *(f"IoU from {kind}" for kind in OUTLINES)],
        (
            [name, *map(fmean, zip(*(measure_surroundings(name, s, general) for s in seeds), strict=True))]
            for name in arguments.cases
            if name not in _MARKS
        ),
    )
    print_table(
        ["Case", "Seed", "Place", "Concepts", "IoU", "CPU seconds"],
        (
            [name, seed, *measure_mark(name, seed, arguments.size, general)]
            for name in arguments.cases
            for seed in seeds
            if name in _MARKS
        ),
    )


if __name__ == "__main__":
    main()
