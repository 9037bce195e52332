"""Plants near copies among real photos, and counts those found and the other photos taken for one.

python -m benchmarks.lookalikes ../shared/data/casting ../shared/data/steel ../shared/data/pets
"""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

Random = np.random.Generator


def saved_again(image: Image.Image, random: Random) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(random.integers(40, 90)))
    return Image.open(file)


def resized(image: Image.Image, random: Random) -> Image.Image:
    scale = random.uniform(0.4, 1.5)
    return image.resize((round(image.width * scale), round(image.height * scale)))


def cropped(image: Image.Image, random: Random) -> Image.Image:
    left, top, right, bottom = random.uniform(0, 0.1, 4) * np.tile(image.size, 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def mirrored(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.mirror(image)


def exposed(image: Image.Image, random: Random) -> Image.Image:
    gain, gamma = random.uniform(0.6, 1.4), random.uniform(0.75, 1.33)
    return image.point(lambda level: min(255, round(gain * 255 * (level / 255) ** gamma)))


def all_at_once(image: Image.Image, random: Random) -> Image.Image:
    for change in (cropped, mirrored, exposed, resized, saved_again):
        image = change(image, random)
    return image


CHANGES: list[Callable[[Image.Image, Random], Image.Image]] = [
    saved_again,
    resized,
    cropped,
    mirrored,
    exposed,
    all_at_once,
]


def plant(paths: list[Path], each: int, seed: int) -> tuple[list[bytes], list[int]]:
    """The files, with the copies at the end in the order of `CHANGES`, and the original of each copy."""
    random = np.random.default_rng(seed)
    files = [path.read_bytes() for path in paths]
    originals = random.permutation(len(files))[: each * len(CHANGES)].tolist()
    for number, original in enumerate(originals):
        file = io.BytesIO()
        CHANGES[number // each](Image.open(paths[original]), random).save(file, "JPEG", quality=90)
        files.append(file.getvalue())
    return files, originals
