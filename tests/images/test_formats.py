"""Every file of the public format samples gives its right picture."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conceptloop.images.decode import decode, value_range
from conceptloop.images.framing import Framing, window_for
from conceptloop.images.kinds import SUFFIXES

EXIF = [f"exif/Landscape_{number}.jpg" for number in (0, 1, 3, 5, 6, 8)] + [
    "exif/Portrait_1.jpg",
    "exif/Portrait_6.jpg",
]
ANSWERED = [
    *("basi0g16", "basi2c08", "basi3p08", "basn0g01", "basn0g04", "basn0g08", "basn0g16", "basn2c08"),
    *(
        "basn2c16",
        "basn3p04",
        "basn3p08",
        "basn4a08",
        "basn6a08",
        "s01n3p01",
        "s39i3p04",
        "tbbn3p08",
        "tbrn2c08",
    ),
]
TRANSPARENT = [
    *(
        f"pngsuite/{name}.png"
        for name in ("basn4a08", "basn4a16", "basn6a08", "basn6a16", "tbbn3p08", "tbrn2c08")
    ),
    "pillow/transparent.webp",
]
DEEP = {
    "pillow/16bit.cropped.tif": (291, 694),
    "pillow/16bit.MM.cropped.tif": (291, 694),
    "pillow/12in16bit.tif": (0, 30),
}
HOPPERS = [f"pillow/hopper.{suffix}" for suffix in ("avif", "bmp", "gif", "png", "tif", "webp")]
PAGES = {
    "pillow/multipage.tiff": 0,
    "pillow/iss634.webp": 0,
    "pillow/sugarshack.mpo": 0,
    "heic/zPug_3.heic": 1,
}
TWINS = [
    "pillow/pil_sample_cmyk.jpg",
    "pillow/pil_sample_rgb.jpg",
    "heic/RGB_8__29x100.heif",
    "heic/RGB_8__29x100.png",
]
GREY = "pillow/hopper_gray.jpg"


@pytest.fixture(scope="module")
def formats(shared_data):
    return shared_data / "formats"


def photo(path):
    """As in a dataset of its own."""
    data = path.read_bytes()
    return decode(data, window=lambda: window_for(*value_range(data)))


def pixels(path):
    found = photo(path)
    return found.picture(Framing(size=found.image.size[::-1])).astype(float)


def test_no_sample_is_left_without_a_test(formats):
    samples = {path.relative_to(formats).as_posix() for path in formats.rglob("*") if path.suffix in SUFFIXES}
    answered = [f"pngsuite/{name}.png" for name in ANSWERED]
    assert samples == {*EXIF, *answered, *TRANSPARENT, *DEEP, *HOPPERS, *PAGES, *TWINS, GREY}


@pytest.mark.parametrize("name", EXIF)
def test_a_rotated_photo_stands_upright(formats, name):
    scene = Path(name).name.partition("_")[0]
    found, upright = photo(formats / name), photo(formats / f"exif/{scene}_1.jpg")
    assert found.image.size == ((1800, 1200) if scene == "Landscape" else (1200, 1800))
    small = Framing(size=(32, 32))
    picture, expected = found.picture(small).astype(float), upright.picture(small)
    assert np.abs(picture - expected).mean() < 2  # each shows its own number
    assert np.abs(picture[:, ::-1] - expected).mean() > 10


@pytest.mark.parametrize("name", ANSWERED)
def test_a_png_has_the_published_pixels(formats, name):
    (answer,) = (formats / "pngsuite/expected_rgba").glob(f"{name}*.json")
    found = pixels(formats / f"pngsuite/{name}.png")
    expected = np.array(json.loads(answer.read_text())).reshape(*found.shape[:2], 4)
    assert np.abs(found - expected[..., :3]).max() <= (1 if name.endswith("16") else 0)


@pytest.mark.parametrize("name", ["basn0g16", "basi0g16"])
def test_a_16_bit_png_is_not_clipped_to_white(formats, name):
    assert pixels(formats / f"pngsuite/{name}.png").mean() == pytest.approx(143.8, abs=0.5)


@pytest.mark.parametrize("name", ["0g16", "2c08", "3p08"])
def test_an_interlaced_png_equals_its_twin(formats, name):
    assert np.array_equal(*(pixels(formats / f"pngsuite/bas{kind}{name}.png") for kind in "in"))


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparency_looks_the_same_to_the_model_and_in_the_preview(formats, name):
    found = photo(formats / name)
    view = found.view(Framing(size=found.image.size[::-1]))
    assert view.mode == "RGB" and not view.has_transparency_data
    assert np.array_equal(view, pixels(formats / name))
    assert "transparency" in found.traits


@pytest.mark.parametrize(("name", "values"), DEEP.items())
def test_a_narrow_16_bit_range_keeps_its_contrast(formats, name, values):
    assert value_range((formats / name).read_bytes()) == values
    found = pixels(formats / name)
    assert found.min() < 10 and found.max() > 245
    assert np.corrcoef(found[..., 0].ravel(), np.asarray(Image.open(formats / name)).ravel())[0, 1] > 0.999


def test_both_byte_orders_give_one_picture(formats):
    assert np.array_equal(*(pixels(formats / f"pillow/16bit{order}.cropped.tif") for order in ("", ".MM")))


@pytest.mark.parametrize("name", HOPPERS)
def test_every_format_gives_the_same_picture(formats, name):
    assert pixels(formats / name).mean((0, 1)).round() == pytest.approx((90, 80, 95), abs=1)
    assert pixels(formats / name).mean((0, 1)) == pytest.approx(
        pixels(formats / HOPPERS[3]).mean((0, 1)), abs=1
    )


def test_a_grey_jpeg_has_three_equal_channels(formats):
    found = pixels(formats / GREY)
    assert not np.ptp(found, axis=2).any()
    assert found.mean() == pytest.approx(np.mean(Image.open(formats / HOPPERS[3]).convert("L")), abs=1)


def test_cmyk_is_not_inverted(formats):
    cmyk, rgb = (pixels(formats / name).mean((0, 1)) for name in TWINS[:2])
    assert cmyk == pytest.approx((30, 5, 7), abs=2)
    assert np.abs(cmyk - rgb).max() < 30


def test_heif_matches_its_png_twin(formats):
    assert np.abs(pixels(formats / TWINS[2]) - pixels(formats / TWINS[3])).mean() < 3


@pytest.mark.parametrize(("name", "primary"), PAGES.items())
def test_of_several_pictures_the_primary_one_is_taken(formats, name, primary):
    assert "pages" in photo(formats / name).traits
    with Image.open(formats / name) as file:
        file.seek(primary)
        assert np.array_equal(pixels(formats / name), file.convert("RGB"))
