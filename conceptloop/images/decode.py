"""The one way from a file's bytes to pixels. The model, the masks and the browser all get its result."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from conceptloop.errors import Refusal
from conceptloop.images.framing import Framing, Window

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # every image is held to the caller's own limit instead

SUFFIXES = tuple(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .gif .tif .tiff .webp .avif .heic .heif .ppm .pgm .pbm".split()  # noqa: SIM905
)
# Pillow knows more, such as EPS, which it hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "PPM")
_RESAMPLING = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_LARGEST_VIEW = 4096  # pixels a side; tablets fail to draw a larger canvas

Trait = Literal["pages", "transparency", "deep"]


class Unreadable(Refusal):
    """A file that gives no picture. The message completes "This file ..."."""


@dataclass(frozen=True)
class Photo:
    """An upright image with 8 bits a channel, grey or RGB, and what was unusual about its file."""

    image: Image.Image
    traits: tuple[Trait, ...]

    def picture(self, framing: Framing) -> np.ndarray:
        """uint8 `[H, W, 3]`, bit for bit what torchvision's `Resize` and `CenterCrop` give."""
        image = self.image.convert("L") if framing.grey else self.image
        size = framing.resized(*image.size)
        if size[0] * size[1] > 200 * framing.size[0] * framing.size[1]:
            # A strip one pixel high would take gigabytes when resized whole.
            image = image.crop(self._seen(framing))
            size = framing.size[1], framing.size[0]
        image = image.resize(size, _RESAMPLING[framing.interpolation])
        if image.size != framing.size[::-1]:
            image = image.crop(framing.crop(*size))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def view(self, framing: Framing) -> Image.Image:
        """The part that `picture` shows, in the same proportions, without losing the photo's detail."""
        image = self.image.convert("L") if framing.grey else self.image
        image = image.crop(self._seen(framing))
        height, width = framing.size
        scale = min(max(image.width / width, image.height / height), _LARGEST_VIEW / max(height, width))
        return image.resize((max(1, round(width * scale)), max(1, round(height * scale))))

    def _seen(self, framing: Framing) -> tuple[int, int, int, int]:
        width, height = framing.resized(*self.image.size)
        left, top, right, bottom = framing.crop(width, height)
        across, down = self.image.width / width, self.image.height / height
        x, y = int(left * across), int(top * down)
        return x, y, max(x + 1, round(right * across)), max(y + 1, round(bottom * down))


def decode(data: bytes, *, window: Callable[[], Window], max_pixels: int | None = None) -> Photo:
    """`window` is asked only for an image deeper than 8 bits, since finding it takes a pass over the data.

    Transparency is dropped, not blended, as torchvision's loader does: a model trained through that
    loader saw the colours under it, and so must the expert.
    """
    with _opened(data, max_pixels) as opened:
        traits: list[Trait] = []
        if getattr(opened, "is_animated", False):
            traits.append("pages")
        if opened.has_transparency_data:
            traits.append("transparency")
        ImageOps.exif_transpose(opened, in_place=True)
        if not _is_deep(opened):
            opened.info.pop("transparency", None)
            return Photo(opened if opened.mode in ("L", "RGB") else opened.convert("RGB"), tuple(traits))
        values = _values(opened)
    low, high = window()
    levels = np.rint((values - low) * (255 / (high - low))).clip(0, 255)
    return Photo(Image.fromarray(levels.astype(np.uint8)), (*traits, "deep"))


def check_header(data: bytes, *, max_pixels: int) -> None:
    """Refuses at once what is no image, or too large a one."""
    with _opened(data, max_pixels):
        pass


def value_range(data: bytes, *, max_pixels: int | None = None) -> Window | None:
    """The lowest and highest value of an image deeper than 8 bits. Others are not decoded."""
    with _opened(data, max_pixels) as opened:
        if not _is_deep(opened):
            return None
        values = _values(opened)
    return float(values.min()), float(values.max())


def window_for(low: float, high: float) -> Window:
    """One scale for a dataset whose values lie between `low` and `high`.

    Training code usually divides by the range of the format or the sensor, so that is the choice, unless
    the values fill less than a quarter of it and 8 bits would lose their contrast.
    """
    for top in (1.0, 255.0, 4095.0, 65535.0):
        if low >= 0 and high <= top and (high - low >= top / 4 or high == low):
            return 0.0, top
    return low, high if high > low else low + 1


@contextmanager
def _opened(data: bytes, max_pixels: int | None) -> Iterator[Image.Image]:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if max_pixels is not None and image.width * image.height > max_pixels:
            raise Unreadable(f"has {image.width} × {image.height} pixels, past the limit of {max_pixels:,}")
        yield image
    except Unreadable:
        raise
    except UnidentifiedImageError:
        raise Unreadable("is not an image in a known format" if data else "is empty") from None
    except Exception as error:  # on damaged input, Pillow's decoders raise nearly every built-in error
        raise Unreadable(f"is damaged: {error}") from None


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _values(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image).astype(np.float32), posinf=0, neginf=0)
