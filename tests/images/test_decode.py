import io
import struct

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from torchvision import transforms

from conceptloop.images.decode import decode
from conceptloop.images.entries import Entry
from conceptloop.images.framing import Framing, window_for
from conceptloop.images.kinds import Unreadable
from conceptloop.images.packs import pack
from tests.support.files import encoded, in_memory, noise

sides = st.integers(8, 70)


def photo(data, **options):
    return decode(data, window=lambda: (0, 65535), **options)


def packed(contents, framing):
    packs = {}
    entries = [Entry(file, "a") for file in in_memory(contents)]
    packing = pack(entries, framing, lambda number, *parts: packs.update({number: parts}), max_pixels=10**4)
    pictures = {
        each.entry.file.path: np.frombuffer(packs[each.pack][0], np.uint8).reshape(-1, *framing.size, 3)[
            each.position
        ]
        for each in packing.images
    }
    originals = {
        each.entry.file.path: packs[each.pack][1][each.offset : each.offset + each.length]
        for each in packing.images
    }
    return packing, pictures, originals


@given(
    st.tuples(sides, sides),
    st.tuples(sides, sides),
    st.none() | st.integers(0, 20),
    st.booleans(),
    st.booleans(),
)
def test_any_shape_gives_the_pixels_of_torchvisions_transforms(shape, size, margin, bicubic, grey):
    original = Image.fromarray(noise(shape, shape))
    resize = None if margin is None else max(size) + margin
    framing = Framing(size=size, resize=resize, interpolation="bicubic" if bicubic else "bilinear", grey=grey)
    steps = [transforms.Grayscale(3)] * grey + [
        transforms.Resize(resize or size, transforms.InterpolationMode(framing.interpolation)),
        transforms.CenterCrop(size),
    ]
    assert np.array_equal(photo(encoded(original)).picture(framing), transforms.Compose(steps)(original))


@pytest.mark.parametrize("framing", [Framing(size=(32, 48)), Framing(size=(32, 32), resize=40)], ids=str)
@pytest.mark.parametrize("orientation", [1, 6, 5])
def test_the_sharp_view_lines_up_with_what_the_model_saw(framing, orientation):
    blocks = Image.fromarray(noise(0, (5, 9))).resize((450, 250), Image.Resampling.BILINEAR)
    exif = Image.Exif()
    exif[0x0112] = orientation
    found = photo(encoded(blocks, "JPEG", exif=exif, quality=95))
    view = found.view(framing)
    assert view.width / view.height == pytest.approx(framing.size[1] / framing.size[0], rel=0.01)
    assert view.height >= 200
    shrunk = np.asarray(view.resize(framing.size[::-1], Image.Resampling.BILINEAR), float)
    assert np.abs(shrunk - found.picture(framing)).mean() < 2


def test_a_strip_is_cropped_before_it_is_enlarged():
    strip = np.zeros((1, 60_000, 3), np.uint8)
    strip[:, 29_000:31_000] = 200
    assert (photo(encoded(strip)).picture(Framing(size=(224, 224), resize=256)) == 200).all()


def test_a_16_bit_dataset_has_one_scale():
    ramp = np.linspace(0, 1, 64).reshape(8, 8)
    files = {
        name: encoded((ramp * top).astype(np.uint16)) for name, top in (("dim.png", 1000), ("lit.png", 4000))
    }
    packing, pictures, _ = packed(files | {"plain.png": encoded(noise(0))}, Framing(size=(8, 8)))
    assert packing.window == (0, 4095)
    assert (pictures["dim.png"].max(), pictures["lit.png"].max()) == (62, 249)


def test_later_16_bit_images_keep_the_stored_scale():
    dim = {"dim.png": encoded(np.full((8, 8), 1000, np.uint16))}
    assert packed(dim, Framing(size=(8, 8), window=(0, 4095)))[1]["dim.png"].max() == 62


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_the_scale_holds_all_values_and_a_quarter_of_it_is_used(low, span):
    black, white = window_for(low, low + span)
    assert black <= low <= low + span <= white and black < white
    assert low + span == low or (low + span - low) >= (white - black) / 4


def test_files_without_a_picture_are_named_and_the_rest_goes_on():
    whole = encoded(noise(0, (64, 64)), "JPEG")
    good = {f"good/{number:03}.png": encoded(noise(number)) for number in range(70)}  # more than one pack
    bad = {
        "cut.jpg": whole[: len(whole) // 2],
        "empty.png": b"",
        "text.jpg": b"<html>",
        "vast.png": encoded(np.zeros((101, 100), np.uint8)),
    }
    packing, pictures, originals = packed(good | bad, Framing(size=(12, 12)))
    reasons = {each.file: each.reason for each in packing.skipped}
    assert reasons.pop("cut.jpg").startswith("is damaged")
    assert reasons == {
        "empty.png": "is empty",
        "text.jpg": "is not an image in a known format",
        "vast.png": "has 100 × 101 pixels, past the limit of 10,000",
    }
    assert originals == good
    assert all(np.array_equal(pictures[path], noise(number)) for number, path in enumerate(good))


def test_an_image_past_the_pixel_limit_is_refused_by_its_header():
    header = encoded(Image.new("1", (5000, 5000)))[:100]
    with pytest.raises(Unreadable, match="5000 × 5000 pixels, past the limit"):
        photo(header, max_pixels=10**6)


@settings(max_examples=150)
@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF"]), st.data())
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_picture_or_a_reason(kind, data):
    content = bytearray(encoded(noise(0), kind))
    for place in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=4)):
        content[place] = data.draw(st.integers(0, 255))
    try:
        found = photo(bytes(content[: data.draw(st.integers(0, 2 * len(content)))]), max_pixels=10**5)
    except Unreadable as reason:
        assert str(reason).startswith(("is ", "has "))
    else:
        assert found.picture(Framing(size=(8, 8))).shape == (8, 8, 3)


def _tiff_by_planes(values):
    return imagecodecs.tiff_encode(
        np.moveaxis(values, 2, 0).copy(), photometric="rgb", planarconfig="separate"
    )


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode, _tiff_by_planes])
def test_12_bit_colour_in_a_16_bit_file_is_not_dark(encode):
    colours = noise(0)
    packing, pictures, _ = packed({"a": encode(colours * np.uint16(16))}, Framing(size=(12, 12)))
    assert packing.window == (0, 4095)
    assert np.abs(pictures["a"] - colours.astype(int)).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(noise(0, (8, 12)), kind, exif=exif)
    assert np.array_equal(photo(data).image, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def test_a_rotated_jpeg_with_a_mistyped_tag_stands_upright_and_names_its_camera():
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "Acme", ExifTags.Base.Model: "One"})
    exif[ExifTags.Base.Software] = "abc"
    data = encoded(noise(0, (8, 12)), "JPEG", exif=exif)
    # The text now stands under XResolution, which must be a fraction.
    data = data.replace(b"\x01\x31\x00\x02", b"\x01\x1a\x00\x02")
    with pytest.raises((TypeError, ValueError, struct.error)):
        ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert photo(data).columns == {"camera": "Acme One", "original size": "8 × 12"}
