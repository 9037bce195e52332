"""Subjects laid on backgrounds, so that their masks are exact. Each class has a kind of background."""

import csv
from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks import planting
from benchmarks.cases import DATA, SIZE

Cutout = tuple[Image.Image, Image.Image]  # a picture, and where its subject is
# Each takes a number, which picks the photo, and a class.
Subjects = Callable[[int, int], Cutout]
Backgrounds = Callable[[int, int, np.random.Generator], np.ndarray]

_PETS = ("cat", "dog")  # indoors and outdoors
_SHEETS = (("crazing", "rolled-in_scale", "inclusion"), ("patches", "pitted_surface", "scratches"))
_LAYERS = 4  # photos of a place, each filling the gap that the animal left in the one before


def compose(
    name: str, numbers: np.ndarray, labels: np.ndarray, places: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pictures and their subjects' masks. `places` holds the class whose background each one gets."""
    subjects, backgrounds, sides = SCENES[name]
    pictures, masks = [], []
    for number, label, place in zip(numbers.tolist(), labels.tolist(), places.tolist(), strict=True):
        rng = np.random.default_rng((seed, number, label))
        photo, cover = subjects(number, label)
        scale = rng.uniform(*sides) * SIZE / max(photo.size)
        size = round(photo.width * scale), round(photo.height * scale)
        corner = int(rng.integers(SIZE - size[0] + 1)), int(rng.integers(SIZE - size[1] + 1))
        picture, mask = Image.fromarray(backgrounds(number, place, rng)), Image.new("L", (SIZE, SIZE))
        cover = cover.resize(size, Image.Resampling.BILINEAR)
        picture.paste(photo.resize(size, Image.Resampling.BILINEAR), corner, cover)
        mask.paste(cover, corner)
        pictures.append(np.asarray(picture))
        masks.append(np.asarray(mask) > 127)
    return np.stack(pictures), np.stack(masks)


@cache
def _pets(label: int) -> list[tuple[np.ndarray, np.ndarray]]:
    with (DATA / "pets" / "groups.csv").open() as table:
        rows = [
            row for row in csv.DictReader(table) if (row["use"], row["label"]) == ("biased", _PETS[label])
        ]
    photos = [Image.open(DATA / "pets" / "photos" / row["file"]).convert("RGB") for row in rows]
    masks = [Image.open(DATA / "pets" / "animal" / f"{row['file']}.png").convert("L") for row in rows]
    return [
        (np.asarray(photo), np.asarray(mask.resize(photo.size)) > 127)
        for photo, mask in zip(photos, masks, strict=True)
    ]


def _pet(number: int, label: int) -> Cutout:
    """Drawn in by a few pixels, so that none of its first background comes along."""
    photo, animal = _pets(label)[number]
    pieces, _ = ndimage.label(ndimage.gaussian_filter(animal.astype(float), 3) > 0.7)
    cover = Image.fromarray(pieces == np.bincount(pieces[pieces > 0], minlength=1).argmax()).convert("L")
    return Image.fromarray(photo).crop(cover.getbbox()), cover.crop(cover.getbbox())


def _place(number: int, label: int, rng: np.random.Generator) -> np.ndarray:
    picture, gap = np.zeros((SIZE, SIZE, 3), np.uint8), np.ones((SIZE, SIZE), bool)
    emptiest = sorted(_pets(label), key=lambda pet: pet[1].mean())[:150]
    for layer in rng.choice(len(emptiest), _LAYERS, replace=False):
        photo, animal = (np.asarray(Image.fromarray(part).resize((SIZE, SIZE))) for part in emptiest[layer])
        shift = rng.integers(SIZE, size=2) * (not gap.all())
        free = np.roll(~ndimage.binary_dilation(animal, iterations=5), shift, (0, 1))
        picture[gap & free] = np.roll(photo, shift, (0, 1))[gap & free]
        gap &= ~free
    nearest = ndimage.distance_transform_edt(gap, return_distances=False, return_indices=True)
    return picture[tuple(nearest)]


@cache
def _files(*folder: str) -> list:
    return sorted(DATA.joinpath(*folder).iterdir())


def _casting(number: int, label: int) -> Cutout:
    photo = Image.open(_files("casting", ("def_front", "ok_front")[label])[number]).convert("RGB")
    photo = photo.resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    _, table = planting.table(np.asarray(photo), np.random.default_rng())
    # The hull has corners where a shadow counted as an edge. The part is the ellipse with its moments.
    places = np.argwhere(~table)
    offsets = np.moveaxis(np.indices(table.shape), 0, 2) - places.mean(0)
    inside = (offsets @ np.linalg.inv(np.cov(places.T)) * offsets).sum(2) <= 4
    return photo, Image.fromarray(inside & ~table).convert("L")


def _sheet(number: int, label: int, rng: np.random.Generator) -> np.ndarray:
    files = _files("steel", rng.choice(_SHEETS[label]))
    return np.asarray(Image.open(files[rng.integers(len(files))]).convert("RGB").resize((SIZE, SIZE)))


# The subject's longer side, as a share of the picture's, is drawn between the two numbers.
SCENES: dict[str, tuple[Subjects, Backgrounds, tuple[float, float]]] = {
    "small-pets": (_pet, _place, (0.35, 0.55)),  # small subjects on busy backgrounds
    "sheets": (_casting, _sheet, (0.7, 0.9)),  # grey on grey: castings on steel sheets
}
