"""Shortcuts to plant on real photos, with the true mask of each."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

# Takes a uint8 picture; gives it with the artefact, and the pixels that the artefact covers.
Plant = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]

_FINE = 4  # shapes are drawn larger and scaled down, so their edges are as soft as a camera's


def mark(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A red ellipse about 8% of the width, at a random place."""
    canvas, side = _canvas(picture)
    centre, radii = rng.uniform(0.12, 0.88, 2) * side, rng.uniform(0.032, 0.048, 2) * side
    ImageDraw.Draw(canvas).ellipse([*(centre - radii), *(centre + radii)], fill=255)
    return _paint(picture, canvas, rng.uniform((190, 15, 15), (235, 50, 50)))


def timestamp(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Light grey digits near the lower left corner."""
    canvas, side = _canvas(picture)
    text = f"{rng.integers(24):02}:{rng.integers(60):02}:{rng.integers(60):02}"
    place = (rng.uniform(0.03, 0.07) * side, rng.uniform(0.84, 0.88) * side)
    font = ImageFont.load_default(0.09 * side)
    ImageDraw.Draw(canvas).text(place, text, fill=255, font=font, stroke_width=0.003 * side)
    return _paint(picture, canvas, np.full(3, 225))


def table(picture: np.ndarray, _rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Plants nothing, and finds the table under a casting: all that lies outside the hull of its edges."""
    edges = ndimage.gaussian_gradient_magnitude(picture.mean(2), 1) > 3.5
    points = np.argwhere(edges)[:, ::-1]
    points = points[np.linalg.norm(points - len(picture) / 2, axis=1) < 0.49 * len(picture)]
    canvas = Image.new("1", picture.shape[:2], 1)
    ImageDraw.Draw(canvas).polygon(points[spatial.ConvexHull(points).vertices].ravel().tolist(), fill=0)
    return picture, np.asarray(canvas)


def backdrop(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A darker, bluish table."""
    _, covered = table(picture, rng)
    tinted = picture * rng.uniform((0.55, 0.65, 0.8), (0.65, 0.75, 0.9))
    alpha = ndimage.gaussian_filter(covered.astype(float), 0.7)[..., None]
    return (picture + alpha * (tinted - picture)).round().astype(np.uint8), covered


def watermark(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """See-through yellow letters across the part, so they often lie on its defect."""
    canvas, side = _canvas(picture)
    font = ImageFont.load_default(0.17 * side)
    ImageDraw.Draw(canvas).text(
        tuple(rng.uniform(0.1, 0.6, 2) * side), "QC-7", fill=255, font=font, stroke_width=0.004 * side
    )
    return _paint(picture, canvas, np.array([255, 230, 90]), opacity=0.4)


def pen(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A thin blue ring."""
    canvas, side = _canvas(picture)
    centre, radii = rng.uniform(0.25, 0.75, 2) * side, rng.uniform(0.1, 0.16, 2) * side
    ImageDraw.Draw(canvas).ellipse(
        [*(centre - radii), *(centre + radii)], outline=255, width=round(0.012 * side)
    )
    return _paint(picture, canvas, np.array([30, 50, 170]))


def sticker(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A white label with a black bar code."""
    canvas, side = _canvas(picture)
    left, top = rng.uniform(0.05, 0.75, 2) * side
    ImageDraw.Draw(canvas).rectangle([left, top, left + 0.18 * side, top + 0.12 * side], fill=255)
    label, covered = _paint(picture, canvas, np.full(3, 245))
    canvas, _ = _canvas(picture)
    for x in left + rng.uniform(0.025, 0.145, 5) * side:
        ImageDraw.Draw(canvas).rectangle(
            [x, top + 0.025 * side, x + 0.01 * side, top + 0.095 * side], fill=255
        )
    return _paint(label, canvas, np.full(3, 15))[0], covered


def frame(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A green border, as an annotation tool draws it."""
    canvas, side = _canvas(picture)
    inset = rng.uniform(0.01, 0.04) * side
    ImageDraw.Draw(canvas).rectangle(
        [inset, inset, side - inset, side - inset], outline=255, width=round(0.02 * side)
    )
    return _paint(picture, canvas, np.array([40, 190, 70]))


def ruler(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A yellow scale bar with ticks."""
    canvas, side = _canvas(picture)
    left, top = rng.uniform((0.05, 0.1), (0.5, 0.85)) * side
    pen = ImageDraw.Draw(canvas)
    pen.rectangle([left, top, left + 0.4 * side, top + 0.025 * side], fill=255)
    for x in left + np.linspace(0, 0.385, 6) * side:
        pen.rectangle([x, top, x + 0.015 * side, top + 0.07 * side], fill=255)
    return _paint(picture, canvas, np.array([240, 205, 40]))


def glare(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A violet lens flare, which has no edge for a mask to follow."""
    distances = np.linalg.norm(
        np.indices(picture.shape[:2]).T / len(picture) - rng.uniform(0.2, 0.8, 2), axis=2
    )
    glow = np.exp(-((distances / 0.07) ** 2))[..., None]
    return (picture + glow * ((235, 150, 255) - picture.astype(float))).round().astype(np.uint8), glow[
        ..., 0
    ] > 0.25


def tint(picture: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Warmer light on the whole picture."""
    tinted = picture * rng.uniform((1.04, 0.97, 0.82), (1.1, 1.0, 0.9))
    return tinted.clip(0, 255).round().astype(np.uint8), np.ones(picture.shape[:2], bool)


def _canvas(picture: np.ndarray) -> tuple[Image.Image, int]:
    side = _FINE * len(picture)
    return Image.new("L", (side, side)), side


def _paint(
    picture: np.ndarray, canvas: Image.Image, colour: np.ndarray, opacity: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    cover = np.asarray(canvas.reduce(_FINE))[..., None] / 255
    return (picture + opacity * cover * (colour - picture)).round().astype(np.uint8), cover[..., 0] >= 0.5
