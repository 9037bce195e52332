"""Conditions to plant on a photo. They use Pillow, and share no code with the probes that must find them."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

Plant = Callable[[Image.Image, np.random.Generator], Image.Image]


def _values(change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Plant:
    def plant(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
        return Image.fromarray(
            (255 * change(np.asarray(photo) / 255, rng).clip(0, 1)).round().astype(np.uint8)
        )

    return plant


def _jpeg(quality: int, scale: float = 1) -> Plant:
    def plant(photo: Image.Image, _: np.random.Generator) -> Image.Image:
        file = io.BytesIO()
        photo.resize((round(scale * photo.width), round(scale * photo.height))).save(
            file, "JPEG", quality=quality
        )
        return Image.open(file).resize(photo.size, Image.Resampling.BILINEAR)

    return plant


def _shrunk(across: float, down: float, shade: int | None) -> Plant:
    """In a margin of that shade or, without one, with the backdrop going on."""

    def plant(photo: Image.Image, _: np.random.Generator) -> Image.Image:
        small = np.asarray(photo.resize((round(across * photo.width), round(down * photo.height))))
        spare = [whole - part for whole, part in zip(photo.size[::-1], small.shape, strict=False)]
        padding = [*((side // 2, side - side // 2) for side in spare), (0, 0)]
        return Image.fromarray(
            np.pad(small, padding, "edge") if shade is None else np.pad(small, padding, constant_values=shade)
        )

    return plant


def _cropped(photo: Image.Image, _: np.random.Generator) -> Image.Image:
    width, height = photo.size
    return photo.resize(photo.size, box=(0.08 * width, 0.08 * height, 0.92 * width, 0.92 * height))


# By name: the probe that should find it, and the plant.
PLANTS: dict[str, tuple[str, Plant]] = {
    "darker": ("brightness", lambda photo, _: ImageEnhance.Brightness(photo).enhance(0.65)),
    "burnt": ("brightness", _values(lambda x, _: x + 0.18)),
    "gamma": ("brightness", _values(lambda x, _: x**0.55)),
    "flat": ("contrast", lambda photo, _: ImageEnhance.Contrast(photo).enhance(0.6)),
    "harsh": ("contrast", _values(lambda x, _: 0.5 + 1.4 * (x - 0.5))),
    "warm": ("colour", _values(lambda x, _: x * (1.08, 1, 0.88))),
    "green": ("colour", _values(lambda x, _: np.add(x, (0, 0.04, 0)))),
    "blur": ("sharpness", lambda photo, _: photo.filter(ImageFilter.GaussianBlur(1))),
    "small": ("sharpness", lambda photo, _: photo.reduce(2).resize(photo.size, Image.Resampling.BILINEAR)),
    "grain": ("noise", _values(lambda x, rng: x + rng.normal(0, 0.03, (*x.shape[:2], 1)))),
    "speckle": ("noise", _values(lambda x, rng: x + rng.normal(0, 0.04, x.shape))),
    "jpeg": ("compression", _jpeg(20)),
    "jpeg-resized": ("compression", _jpeg(10, 1.5)),
    "margin": ("framing", _shrunk(0.85, 0.85, 0)),
    "bars": ("framing", _shrunk(1, 0.8, 255)),
    "further": ("framing", _shrunk(0.78, 0.78, None)),
    "closer": ("framing", _cropped),
    "narrow": ("framing", _shrunk(0.78, 1, None)),
}


def planted(pictures: np.ndarray, plants: str, seed: int = 0) -> np.ndarray:
    """With the plants that a name such as "margin+grain" lists."""
    rng, photos = np.random.default_rng(seed), [Image.fromarray(picture) for picture in pictures]
    for name in filter(None, plants.split("+")):
        photos = [PLANTS[name][1](photo, rng) for photo in photos]
    return np.stack([np.asarray(photo) for photo in photos])
