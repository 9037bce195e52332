import numpy as np
import pytest
from PIL import Image

from benchmarks.lookalikes import CHANGES, cropped, mirrored
from conceptloop.images import lookalikes
from conceptloop.images.lookalikes import find_lookalikes, thumbnail
from conceptloop.synthetic import draw_part
from tests.support.files import noise


def scene(seed):
    """Large shapes with finer ones on them."""
    layers = [
        Image.fromarray(noise((seed, n), (n, n))).resize((128, 128), Image.Resampling.BICUBIC)
        for n in (6, 24)
    ]
    return Image.blend(*layers, 0.3)


def part(seed, size=96):
    return Image.fromarray(draw_part(seed, size=size, defective=seed % 2, marked=seed % 3 == 0).picture)


def pairs_among(images, **options):
    return find_lookalikes([thumbnail(np.asarray(image)) for image in images], **options)


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change.__name__)
def test_a_near_copy_is_paired_with_its_original_and_no_other(change):
    random, images = np.random.default_rng(0), [scene(seed) for seed in range(30)]
    copies = [change(image, random) for image in images[:10]]
    assert pairs_among(images + copies) == [(at, 30 + at) for at in range(10)]


@pytest.mark.parametrize(("count", "size"), [(12, 32), (40, 64), (150, 96)])
def test_parts_that_look_alike_are_no_copies_though_a_mirror_image_among_them_is(count, size):
    images = [part(seed, size) for seed in range(count)]
    assert pairs_among([*images, mirrored(images[5], None)]) == [(5, count)]


def test_pairs_among_known_photos_are_left_out():
    images = [scene(0), scene(0), scene(1), scene(2), scene(1)]
    assert pairs_among(images) == [(0, 1), (2, 4)]
    assert pairs_among(images, known=3) == [(2, 4)]


def test_few_or_blank_photos_are_no_trouble():
    assert pairs_among([]) == pairs_among([scene(0)]) == []
    assert pairs_among([scene(0), scene(0)]) == [(0, 1)]
    assert pairs_among([Image.new("RGB", (9, 9), (level,) * 3) for level in (0, 100, 101, 255)]) == []


def test_the_index_of_a_large_set_finds_the_copies_too(monkeypatch):
    monkeypatch.setattr(lookalikes, "_CELL", 10)
    random, images = np.random.default_rng(0), [scene(seed) for seed in range(300)]
    copies = [mirrored(cropped(image, random), random) for image in images[:40]]
    found = set(pairs_among(images + copies))
    assert found <= {(at, 300 + at) for at in range(40)} and len(found) >= 36
