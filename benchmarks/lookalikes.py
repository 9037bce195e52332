"""Plants near copies among real photos, and counts those found and the other photos taken for one.

python -m benchmarks.lookalikes ../shared/data/casting ../shared/data/steel ../shared/data/pets
"""

import argparse
import io
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter, gaussian_gradient_magnitude
from scipy.optimize import OptimizeResult, least_squares

from conceptloop.images.decode import decode
from conceptloop.images.framing import Framing
from conceptloop.images.lookalikes import families, find_lookalikes, thumbnail

Random = np.random.Generator
_FRAMING = Framing(size=(160, 160))
_EACH = 40  # copies of each kind
_JUDGED = 100  # pairs
_SAME_GRAIN = 0.8  # two castings that are plainly different parts reach 0.73
_MIDDLE = np.array([0.12, 0.12, 0.88, 0.88])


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


def same_grain(first: bytes, second: bytes) -> float:
    """A second judge, with code of its own: the correlation of the finest detail at 256 pixels.

    Some sets hold copies of their own, and finding those is no mistake. Two photos of one shot share the
    grain of their flat areas; two parts that look alike share only their edges.
    """
    one, other = (Image.open(io.BytesIO(data)).convert("F") for data in (first, second))

    def cut(image: Image.Image, box: np.ndarray, side: int) -> np.ndarray:
        extent = tuple((box * image.width).tolist())
        return np.asarray(
            image.transform((side, side), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
        )

    def fit(image: Image.Image, box: np.ndarray, side: int) -> OptimizeResult:
        fixed, moving = (each.resize((side, side), Image.Resampling.BILINEAR) for each in (one, image))
        target = _standard(cut(fixed, _MIDDLE, side))
        return least_squares(
            lambda shift: (_standard(cut(moving, box + shift - 1, side)) - target).ravel(),
            np.ones(4),
            diff_step=0.1 / side,
            max_nfev=6,
        )

    mirrors = [other, ImageOps.mirror(other), ImageOps.flip(other), other.rotate(180)]
    coarse, other = min(((fit(each, _MIDDLE, 32), each) for each in mirrors), key=lambda tried: tried[0].cost)
    box = _MIDDLE + coarse.x - 1
    box += fit(other, box, 128).x - 1
    grains = [cut(image.resize((256, 256)), part, 200) for image, part in ((one, _MIDDLE), (other, box))]
    edges = gaussian_gradient_magnitude(grains[0], 3)
    flat = edges <= np.median(edges)
    first_grain, second_grain = (_standard((each - gaussian_filter(each, 2))[flat]) for each in grains)
    return float((first_grain * second_grain).mean())


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-6)


def measure(name: str, paths: list[Path], seed: int) -> None:
    files, originals = plant(paths, min(_EACH, len(paths) // 2 // len(CHANGES)), seed)
    start = time.process_time()
    pictures = [decode(data, window=_FRAMING.known_window).picture(_FRAMING) for data in files]
    decoded = time.process_time()
    pairs = find_lookalikes([thumbnail(picture) for picture in pictures])
    each_ms = [1000 * seconds / len(files) for seconds in (time.process_time() - decoded, decoded - start)]

    family = families(pairs, len(files))
    found = (family[len(paths) :] == family[originals]).reshape(len(CHANGES), -1).mean(1)
    print(f"{name}: {len(paths):,} photos, {len(originals)} planted copies, {found.mean():.1%} found")
    print("  " + ", ".join(f"{c.__name__} {share:.0%}" for c, share in zip(CHANGES, found, strict=True)))
    print("  {:.2f} ms a photo; decoding takes {:.2f} ms".format(*each_ms))

    source = [*range(len(paths)), *originals]
    unplanted = sorted({(source[a], source[b]) for a, b in pairs if source[a] != source[b]})
    taken = len(set(chain(*unplanted))) / len(paths)
    print(f"  {taken:.1%} of the photos pair with one that was not planted; {len(set(family)):,} families")
    if unplanted:
        random = np.random.default_rng(seed)
        strangers = [(a, a + 1) for a in range(len(paths) - 1) if family[a] != family[a + 1]]
        for which, judged in (
            ("such pairs", unplanted),
            ("pairs from two families, as a control", strangers),
        ):
            grain = [same_grain(files[a], files[b]) for a, b in random.permutation(judged)[:_JUDGED]]
            same = sum(value > _SAME_GRAIN for value in grain)
            print(f"  {same} of {len(grain)} {which} share their grain (median {np.median(grain):.2f})")
    if taken > 0.5:
        _, firsts = np.unique(family[: len(paths)], return_index=True)
        measure(f"{name}, one of each family", [paths[at] for at in firsts], seed)


def measure_growth() -> None:
    """On smooth random pictures, of which one in fifty is a cropped mirror image of another."""
    random = np.random.default_rng(0)
    for count in (10_000, 100_000):
        images = (Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8)) for _ in range(count))
        thumbnails, planted = [], []
        for number, small in enumerate(images):
            image = small.resize((64, 64), Image.Resampling.BICUBIC)
            thumbnails.append(thumbnail(np.asarray(image)))
            if number % 50 == 0:
                planted.append((len(thumbnails) - 1, len(thumbnails)))
                thumbnails.append(thumbnail(np.asarray(mirrored(cropped(image, random), random))))
        start = time.process_time()
        pairs = set(find_lookalikes(thumbnails))
        each_ms = 1000 * (time.process_time() - start) / len(thumbnails)
        found, false = len(pairs.intersection(planted)), len(pairs.difference(planted))
        print(f"{count:,} photos: {each_ms:.2f} ms each, {found / len(planted):.1%} found, {false} false")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", action="store_true", help="also time 10,000 and 100,000 generated photos")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        measure(folder.name, sorted([*folder.rglob("*.jpg"), *folder.rglob("*.jpeg")]), arguments.seed)
    if arguments.growth:
        measure_growth()


if __name__ == "__main__":
    main()
