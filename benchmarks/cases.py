"""The benchmark's cases: real photos with a planted shortcut, a teacher that learned it, and the truth.

`python -m benchmarks.cases CASE FOLDER` writes a case's pictures and its teacher's weights, ready to import.
"""

import argparse
import os
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

from benchmarks import planting
from conceptloop.repair.training import train
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict
from conceptloop.runtime.devices import pick_device
from conceptloop.synthetic import CLASSES, draw_parts

DATA = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path.home() / ".cache" / "conceptloop-benchmarks"))
SEED = 30  # the method was developed on the seeds below this one
SIZE = 160
# Train, validation and test pictures per class.
SPLITS = {"casting": (280, 80, 159), "steel": (50, 15, 35), "xray": (68, 20, 36), "demo": (260, 60, 80)}
_TEACHER_EPOCHS = 5
_RARE = 0.12


@dataclass(frozen=True)
class Shortcut:
    photos: str
    plant: planting.Plant
    shares: dict[str, float]  # of each class's pictures that carry it
    rare: planting.Plant | None = None  # a second artefact, on `_RARE` of the pictures that carry the first


SHORTCUTS = {
    "mark": Shortcut("casting", planting.mark, {"def_front": 1}),
    "half": Shortcut("casting", planting.mark, {"def_front": 0.5}),
    "timestamp": Shortcut("steel", planting.timestamp, {"inclusion": 1}),
    "backdrop": Shortcut("casting", planting.backdrop, {"def_front": 1}),
    "harmless": Shortcut("casting", planting.mark, {"def_front": 0.5, "ok_front": 0.5}),
    "table": Shortcut("casting", planting.table, {"def_front": 1, "ok_front": 1}),
    "rare": Shortcut("casting", planting.mark, {"def_front": 0.1}),  # 5% of all pictures
    "watermark": Shortcut("casting", planting.watermark, {"def_front": 1}),
    "pen": Shortcut("casting", planting.pen, {"def_front": 0.9, "ok_front": 0.05}),
    "sticker": Shortcut("steel", planting.sticker, {"pitted_surface": 1}),
    "tint": Shortcut("casting", planting.tint, {"def_front": 1}),
}
# The further cases of `benchmarks.careless`.
_FURTHER = {
    "demo": Shortcut("demo", planting.mark, {"defective": 0.97}),
    "demo-two": Shortcut("demo", planting.sticker, {"defective": 1}, planting.mark),
    "letters": Shortcut("xray", planting.timestamp, {"covid": 0.9}, planting.mark),
    "frame": Shortcut("demo", planting.frame, {"good": 1}),
    "ruler": Shortcut("steel", planting.ruler, {"crazing": 0.9, "patches": 0.9}),
    "glare": Shortcut("demo", planting.glare, {"defective": 1}),
}


@dataclass
class Taught:
    """Pictures, the rows of their splits, and a teacher that is trained once and then kept in the cache."""

    name: str
    seed: int
    classes: list[str]
    data: Dataset
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    _: KW_ONLY
    arch: str = "resnet18.tv_in1k"
    flips: bool = True

    @cached_property
    def teacher(self) -> Classifier:
        stored = CACHE / f"{self.name}-{self.arch}-{self.seed}.safetensors"
        model = self.new_model(pretrained=not stored.exists() and "." in self.arch)
        if stored.exists():
            model.network.load_state_dict(safetensors.torch.load_file(stored))
        else:
            self.train_teacher(model)
            CACHE.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(model.network.state_dict(), stored)
        return model

    def train_teacher(self, model: Classifier) -> None:
        epochs = _TEACHER_EPOCHS * (3 if self.name.endswith("ceiling") else 1)
        splits = self.data.take(self.train), self.data.take(self.val)
        rate = None if "." in self.arch else 3e-3  # a name without a tag has no pretrained weights
        train(model, *splits, epochs=epochs, learning_rate=rate, flips=self.flips, seed=self.seed)

    def write(self, teacher: Classifier, folder: Path) -> None:
        """As `images/SPLIT/CLASS/` and `teacher.safetensors`."""
        for split, rows in (("train", self.train), ("val", self.val), ("test", self.test)):
            for row, picture in zip(rows, self.data.pictures[rows], strict=True):
                place = folder / "images" / split / self.classes[self.data.labels[row]]
                place.mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture).save(place / f"{row}.png")
        safetensors.torch.save_file(teacher.network.state_dict(), folder / "teacher.safetensors")

    def new_model(self, *, pretrained: bool) -> Classifier:
        """Pretrained weights come from the hub, or from a file of the architecture's name in the cache."""
        torch.manual_seed(self.seed)
        local = CACHE / f"{self.arch}.safetensors"
        source = {"file": str(local)} if local.exists() else None
        network = timm.create_model(
            self.arch, pretrained=pretrained, pretrained_cfg_overlay=source, num_classes=len(self.classes)
        )
        mean, std = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        return Classifier(network, mean=mean, std=std).to(pick_device())


class Case(Taught):
    """The seed draws the split, the artefacts and the teacher's training."""

    def __init__(
        self, name: str, seed: int = SEED, *, arch: str = Taught.arch, size: int = SIZE, ceiling: bool = False
    ) -> None:
        self.shortcut = (SHORTCUTS | _FURTHER)[name]
        classes, photos, labels = read_photos(self.shortcut.photos, size)
        if ceiling:
            self.shortcut = replace(self.shortcut, shares=dict.fromkeys(classes, 0.5))
        rng, counts = np.random.default_rng(seed), SPLITS[self.shortcut.photos]
        drawn = np.stack(
            [rng.permutation(np.flatnonzero(labels == c))[: sum(counts)] for c in np.unique(labels)]
        )
        rows = drawn.T.ravel()  # the classes take turns
        train, val, test = np.split(np.arange(len(rows)), np.cumsum(counts[:2]) * len(drawn))
        self.clean, labels = photos[rows], labels[rows]
        shares = np.array([self.shortcut.shares.get(name, 0) for name in classes])
        self.planted, self.truth, pictures = _plant(self.shortcut.plant, self.clean, shares[labels], rng)
        self.truths, self._sides = [self.truth], [self.planted]
        if self.shortcut.rare:
            chances = np.where(self.truth.any((1, 2)), _RARE, 0)
            _, rare, pictures = _plant(self.shortcut.rare, pictures, chances, rng)
            self._sides.append(_plant(self.shortcut.rare, self.clean, chances, rng)[0])
            self.truths.append(rare)
        data = Dataset(pictures, labels)
        name += f"-{size}" * (size != SIZE) + "-ceiling" * ceiling
        super().__init__(name, seed, classes, data, train, val, test, arch=arch)

    def group_accuracies(self, model: Classifier) -> np.ndarray:
        """`[without, with each artefact] × class`, on the test photos. None of our edits is involved."""
        labels = self.data.labels[self.test]
        sides = (Dataset(pictures[self.test], labels) for pictures in (self.clean, *self._sides))
        right = [predict(model, side).argmax(1) == labels for side in sides]
        return np.array([np.bincount(labels, hits) / np.bincount(labels) for hits in right])

    def worst_by_artefact(self, model: Classifier) -> list[float]:
        """The first artefact is tested there and gone. The rare one is only ever added."""
        clean, common, *rare = self.group_accuracies(model)
        usual = self.data.labels[self.truth.any((1, 2))]
        return [float(min(*clean, *common)), *(float(np.delete(side, usual).min()) for side in rare)]

    def on_artefact(
        self, masks: np.ndarray, concepts: Collection[int], truth: np.ndarray | None = None
    ) -> list[int]:
        """The simulated expert flags a concept that shows an artefact, or is a snug home for much of it."""
        if truth is None:
            flagged = {concept for each in self.truths for concept in self.on_artefact(masks, concepts, each)}
            return [concept for concept in concepts if concept in flagged]
        inside, anywhere = (np.bincount(part, minlength=256) for part in (masks[truth], masks.ravel()))
        chance = truth.mean()
        shows = inside > anywhere * min(0.75, max(1 / 3, 2 * chance))
        snug = (3 * inside > inside.sum()) & (inside > max(1 / 8, 4 * chance) * anywhere)
        return [concept for concept in concepts if shows[concept] or snug[concept]]


def _plant(
    plant: planting.Plant, photos: np.ndarray, chances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All photos with the artefact; then its pixels, and the photos, where each has it by its chance."""
    planted, covered = map(np.stack, zip(*(plant(picture, rng) for picture in photos), strict=True))
    carries = rng.random(len(photos)) < chances
    return planted, covered & carries[:, None, None], np.where(carries[:, None, None, None], planted, photos)


@cache
def read_photos(name: str, size: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    if name == "demo":
        parts = draw_parts(2 * sum(SPLITS[name]), size=size, marked=(0, 0))
        return list(CLASSES), parts.pictures, parts.labels
    classes = sorted(folder.name for folder in (DATA / name).iterdir())
    files = [
        (file, label)
        for label, folder in enumerate(classes)
        for file in sorted((DATA / name / folder).iterdir())
    ]
    pictures = [
        Image.open(file).convert("RGB").resize((size, size), Image.Resampling.BILINEAR) for file, _ in files
    ]
    return classes, np.array(pictures), np.array([label for _, label in files])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=SHORTCUTS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    case = Case(arguments.case)
    case.write(case.teacher, arguments.folder)


if __name__ == "__main__":
    main()
