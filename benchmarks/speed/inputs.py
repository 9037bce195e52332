"""Generated images, and teachers that have learnt their mark."""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD
from conceptloop.synthetic import draw_parts, write_parts

_MARKED = (1.0, 0.0)
_REDDER = 50  # than it is green, of 255: the mark, and nothing else
_CHUNK = 100  # images; each chunk has a seed of its own, none of which the demo or the teachers use


@dataclass(frozen=True)
class Case:
    images: int
    photo: int  # pixels a side
    arch: str  # in timm
    size: int  # what the model sees
    lit: bool = False  # one class is mostly darker, which is a condition and a column

    def __str__(self) -> str:
        light = ", unevenly lit" * self.lit
        return f"{self.images:,} photos of {self.photo} px{light}, {self.arch} at {self.size} px"


SMOKE = Case(100, 48, "test_resnet", 32)
SMALL = Case(300, 256, "resnet18", 64)
LARGE = Case(5000, 512, "resnet18", 128)


@dataclass(frozen=True)
class Files:
    case: Case
    images: Path
    weights: Path

    @property
    def settings(self) -> dict[str, object]:
        return {
            "arch": f"timm:{self.case.arch}",
            "size": [self.case.size] * 2,
            "mean": IMAGENET_MEAN,
            "std": IMAGENET_STD,
        }

    @property
    def typed(self) -> dict[str, str]:
        """The same, as a person types them."""
        mean, std = (",".join(map(str, values)) for values in (IMAGENET_MEAN, IMAGENET_STD))
        return {"arch": f"timm:{self.case.arch}", "size": str(self.case.size), "mean": mean, "std": std}

    @property
    def options(self) -> dict[str, object]:
        """Of `conceptloop create`."""
        return {**self.typed, "images": self.images, "weights": self.weights}

    def masks(self, scratch: Path) -> Path:
        return write_masks(self.images, scratch / "outlines")

    def zipped(self) -> Path:
        archive = self.images.with_suffix(".zip")
        if not archive.exists():
            Path(shutil.make_archive(f"{self.images}-unfinished", "zip", self.images)).rename(archive)
        return archive


def make(case: Case, folder: Path) -> Files:
    """Each file gets its name only once it is whole, so a run that is cut off leaves nothing to trip over."""
    name = f"{'lit' if case.lit else 'parts'}-{case.images}-{case.photo}"
    files = Files(case, folder / name, folder / f"{case.arch}-{case.size}.pt")
    folder.mkdir(parents=True, exist_ok=True)
    # In processes of their own, so that torch's memory is gone before anything is measured.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        if not files.images.exists():
            print(f"Drawing {case.images:,} parts", file=sys.stderr)
            unfinished = files.images.with_suffix(".unfinished")
            drawn = [
                pool.submit(
                    write_parts, unfinished, _CHUNK, size=case.photo, seed=100 + chunk, marked=_MARKED
                )
                for chunk in range(case.images // _CHUNK)
            ]
            for chunk in drawn:
                chunk.result()
            if case.lit:
                _darken(unfinished)
            unfinished.rename(files.images)
        if not files.weights.exists():
            print(f"Training a {case.arch} at {case.size} px", file=sys.stderr)
            pool.submit(_train, case, files.weights).result()
    return files


def red_mark(path: Path | str) -> np.ndarray:
    with Image.open(path) as image:
        red, green, _ = np.moveaxis(np.asarray(image, int), 2, 0)
    return red - green > _REDDER


def write_masks(images: Path, folder: Path, count: int = 12) -> Path:
    """Outlines the red mark in some of the images, as `conceptloop point` takes it."""
    for path in sorted(images.glob("*/*")):
        if (mark := red_mark(path)).any():
            target = folder / f"{path.relative_to(images)}.png"
            target.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(mark).save(target)
            if not (count := count - 1):
                break
    return folder


def _darken(images: Path) -> None:
    """Nineteen in twenty photos of one class, and one in twenty of the other. A table says which."""
    rows = ["file,label,bench"]
    for label, folder in enumerate(sorted(path for path in images.iterdir() if path.is_dir())):
        for number, path in enumerate(sorted(folder.iterdir())):
            if dark := (number % 20 == 0) == bool(label):
                with Image.open(path) as image:
                    image.point(lambda level: level * 0.6).save(path)
            rows.append(f"{path.relative_to(images)},{folder.name},{'dark' if dark else 'light'}")
    (images / "labels.csv").write_text("\n".join(rows))


def _train(case: Case, weights: Path) -> None:
    import timm
    import torch

    from conceptloop.repair.training import train
    from conceptloop.runtime.classifier import Classifier
    from conceptloop.runtime.data import Dataset
    from conceptloop.runtime.devices import pick_device

    torch.manual_seed(0)
    model = Classifier(timm.create_model(case.arch, num_classes=2), mean=IMAGENET_MEAN, std=IMAGENET_STD)
    drawn = (draw_parts(count, size=case.size, seed=count, marked=_MARKED) for count in (96, 32))
    training, validation = (Dataset(parts.pictures, parts.labels) for parts in drawn)
    train(model.to(pick_device()), training, validation, epochs=8, learning_rate=1e-3)
    torch.save(model.network.cpu().state_dict(), weights.with_suffix(".unfinished"))
    weights.with_suffix(".unfinished").rename(weights)
