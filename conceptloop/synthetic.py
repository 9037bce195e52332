"""Drawn casting-like parts with a planted shortcut, for the demo, tests and benchmarks. Needs no torch.

A part is a turned metal ring. A defective one has pinholes in its face, and may carry an inspector's red
mark. Or the shortcut is the background: each class has a bench of its own.
Shapes are placed in shares of the picture, so one seed gives the same part at every size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ("defective", "good")  # in the order that their folders sort in
DEFECTIVE, GOOD = range(2)
WOOD, MAT = range(2)  # the benches on which defective and good parts usually lie

# The ring from its centre outwards: (radius, brightness, slope towards the outside).
_PROFILE = np.array(
    [
        (0.00, 0.20, 0.0),
        (0.25, 0.13, 0.0),
        (0.27, 0.50, -1.0),
        (0.32, 0.66, -0.6),
        (0.34, 0.62, 0.0),
        (0.41, 0.60, 0.0),
        (0.44, 0.40, 0.9),
        (0.47, 0.44, -0.9),
        (0.50, 0.72, 0.0),
        (0.93, 0.70, 0.0),
        (0.95, 0.70, 0.7),
        (1.00, 0.52, 1.0),
    ]
).T
_FACE = (0.58, 0.85)  # the radii between which pinholes and marks lie
_STEEL = np.array([0.96, 0.99, 1.04], np.float32)
_BENCH = np.array([0.95, 1.00, 1.06], np.float32)
_WOOD = np.array([0.62, 0.42, 0.24], np.float32)
_MAT = np.array([0.13, 0.40, 0.31], np.float32)
_PAINT = np.array([0.86, 0.10, 0.12], np.float32)


@dataclass(frozen=True)
class Part:
    picture: np.ndarray  # uint8 [H, W, 3]
    label: int
    mark: np.ndarray  # bool [H, W]
    pinholes: np.ndarray  # bool [H, W]
    ring: np.ndarray  # bool [H, W]: the whole part


@dataclass(frozen=True)
class Parts:
    """`Part`s stacked along a first axis."""

    pictures: np.ndarray
    labels: np.ndarray
    marks: np.ndarray
    pinholes: np.ndarray


def draw_part(
    seed: int | Sequence[int], *, size: int, defective: bool, marked: bool, bench: int | None = None
) -> Part:
    """One part. With the same seed, `defective` and `marked` change only the pinholes and the mark.

    On a `bench`, `WOOD` or `MAT`, it is photographed from further away.
    """
    ring, holes, paint, grain, surface = np.random.default_rng(seed).spawn(5)
    axis = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
    scales, shift = ((0.41, 0.45), 0.025) if bench is None else ((0.33, 0.37), 0.1)
    scale = ring.uniform(*scales)
    across, down = ((axis - ring.uniform(-shift, shift)) / scale for _ in range(2))
    place = across[None, :] + 1j * down[:, None]  # the ring is the unit disc
    pixel = 1 / (size * scale)

    picture = _ring(place, pixel, ring, _BENCH if bench is None else _surface(bench, axis, surface))
    turn = paint.uniform(0, 2 * np.pi)
    pinholes = _pinholes(place, pixel, holes, away_from=turn) if defective else np.zeros((size, size))
    mark = _mark(place, pixel, paint, turn) if marked else np.zeros((size, size))
    if defective:
        picture *= 1 - 0.88 * pinholes[..., None]
    if marked:
        sheen = 0.55 + 0.6 * picture[..., 1:2]  # the metal shows through the paint a little
        picture += mark[..., None] * (_PAINT * sheen - picture)
    picture += 0.012 * grain.standard_normal((size, size, 1), np.float32)
    pixels = (255 * picture.clip(0, 1) + 0.5).astype(np.uint8)
    return Part(pixels, DEFECTIVE if defective else GOOD, mark > 0.5, pinholes > 0.5, np.abs(place) < 1)


def each_part(
    count: int, *, size: int, seed: int = 0, marked: tuple[float, float] = (0.9, 0.0)
) -> Iterator[Part]:
    """`count` parts, defective and good in turn.

    `marked` is the chance of a mark in each of `CLASSES`. Changing it leaves the parts themselves the same,
    so `(0, 0)` and `(1, 1)` give the true counterfactuals of a set.
    """
    for number, luck in enumerate(np.random.default_rng(seed).random(count)):
        label = number % 2
        yield draw_part((seed, number), size=size, defective=label == DEFECTIVE, marked=luck < marked[label])


def draw_parts(count: int, *, size: int, seed: int = 0, marked: tuple[float, float] = (0.9, 0.0)) -> Parts:
    """`each_part` as arrays."""
    parts = list(each_part(count, size=size, seed=seed, marked=marked))
    return Parts(
        np.stack([part.picture for part in parts]),
        np.array([part.label for part in parts]),
        np.stack([part.mark for part in parts]),
        np.stack([part.pinholes for part in parts]),
    )


def write_parts(
    folder: Path, count: int, *, size: int, seed: int = 0, marked: tuple[float, float] = (0.9, 0.0)
) -> None:
    """`each_part` as JPEG files, in one folder for each class."""
    for number, part in enumerate(each_part(count, size=size, seed=seed, marked=marked)):
        _save(part, folder, seed, number)


def write_benches(folder: Path, count: int, *, size: int, seed: int = 0, swapped: int = 0) -> None:
    """Like `write_parts`, with each class on its own bench, but for `swapped` parts of each."""
    for number in range(count):
        label = number % 2
        bench = 1 - label if number < 2 * swapped else label
        part = draw_part((seed, number), size=size, defective=label == DEFECTIVE, marked=False, bench=bench)
        _save(part, folder, seed, number)


def _save(part: Part, folder: Path, seed: int, number: int) -> None:
    path = folder / CLASSES[part.label] / f"part-{seed}-{number:06d}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(part.picture).save(path, quality=92, subsampling=0)


def _surface(bench: int, axis: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Planks or a cutting mat, `[H, W, 3]`, as a factor on the plain bench's brightness."""
    turned = (axis[None, :] + 1j * axis[:, None]) * np.exp(1j * random.uniform(0, np.pi)) + random.random()
    pixel, tint = 1 / len(axis), random.uniform(0.92, 1.08, 3) / 0.39

    def lines(along: np.ndarray, apart: float, width: float) -> np.ndarray:
        return _cover(width - np.abs(along % apart - apart / 2), pixel)[..., None]

    if bench == MAT:
        grid = np.maximum(lines(turned.real, 0.16, 0.003), lines(turned.imag, 0.16, 0.003))
        return (_MAT + 0.3 * grid) * tint
    waves = turned.real + 0.012 * _clouds(len(axis), 4, random)
    veins = np.interp(waves, np.linspace(-1, 2, 240), random.standard_normal(240))[..., None]
    return _WOOD * (1 + 0.07 * veins) * (1 - 0.45 * lines(turned.real, 0.45, 0.004)) * tint


def _ring(place: np.ndarray, pixel: float, random: np.random.Generator, surface: np.ndarray) -> np.ndarray:
    """The sound part on its bench, as floats `[H, W, 3]`."""
    radius = np.abs(place)
    light = np.complex64(np.exp(1j * random.normal(-2.2, 0.5)))
    facing = (place * light.conjugate()).real / np.maximum(radius, 1e-6)
    radii = np.linspace(0, 1, 160)
    grooves = 0.022 * random.standard_normal(len(radii)) * min(1, 0.012 / pixel)  # too fine for few pixels
    metal = np.interp(radius, radii, np.interp(radii, _PROFILE[0], _PROFILE[1]) * (1 + grooves))
    metal *= 1 + 0.45 * np.interp(radius, _PROFILE[0], _PROFILE[2]) * facing
    metal *= 0.86 + 0.26 * facing**4  # turned metal shines along the line of the light
    metal *= random.uniform(0.92, 1.08) + 0.025 * _clouds(len(place), 14, random)

    shadow = np.clip((1.10 - np.abs(place + 0.07 * light)) / 0.18, 0, 1)
    bench = (random.uniform(0.34, 0.44) + 0.02 * _clouds(len(place), 4, random)) * (1 - 0.6 * shadow)
    inside = _cover(1 - radius, pixel)
    return ((inside * metal)[..., None] * _STEEL + ((1 - inside) * bench)[..., None] * surface).astype("f")


def _pinholes(place: np.ndarray, pixel: float, random: np.random.Generator, away_from: float) -> np.ndarray:
    """A cluster of pits. It keeps clear of the mark, which would otherwise hide the defect."""
    turn = away_from + random.uniform(1.3, 2 * np.pi - 1.3)
    count = random.integers(4, 8)
    depth = np.full(place.shape, -1, np.float32)
    for step in np.linspace(-0.075, 0.075, count) * count:
        centre = random.uniform(*_FACE) * np.exp(1j * (turn + step + random.normal(0, 0.03)))
        depth = np.maximum(depth, random.uniform(0.032, 0.055) - np.abs(place - np.complex64(centre)))
    return _cover(depth, max(pixel, 0.015))


def _mark(place: np.ndarray, pixel: float, random: np.random.Generator, turn: float) -> np.ndarray:
    """A dab of paint: a tilted oval."""
    centre = random.uniform(0.66, 0.77) * np.exp(1j * turn)
    local = (place - np.complex64(centre)) * np.complex64(np.exp(-1j * (turn + random.normal(0, 0.4))))
    width, length = random.uniform(0.10, 0.125), random.uniform(0.17, 0.22)
    return _cover(width * (1 - np.hypot(local.real / width, local.imag / length)), pixel)


def _cover(depth: np.ndarray, edge: float) -> np.ndarray:
    """How much of each pixel lies in a shape, from its distance inside the outline."""
    return np.clip(depth / edge + 0.5, 0, 1)


def _clouds(size: int, cells: int, random: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))
