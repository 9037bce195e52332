"""The one way from a file's bytes to pixels. The model, the masks and the browser all get its result."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from conceptloop.images.framing import Framing, Window
from conceptloop.images.kinds import Unreadable, check_pixels, is_dicom

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # every image is held to the caller's own limit instead

# Pillow knows more, such as EPS, which it hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "PPM")
_RESAMPLING = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
_LARGEST_VIEW = 4096  # pixels a side; tablets fail to draw a larger canvas

_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Trait = Literal["pages", "transparency", "deep", "slice"]


@dataclass(frozen=True)
class Photo:
    """An upright image with 8 bits a channel, grey or RGB, and what was unusual about its file."""

    image: Image.Image
    traits: tuple[Trait, ...]
    columns: dict[str, str] = field(default_factory=dict)  # what the file says of how it was taken

    def picture(self, framing: Framing) -> np.ndarray:
        """uint8 `[H, W, 3]`, bit for bit what torchvision's `Resize` and `CenterCrop` give."""
        image = self.image.convert("L") if framing.grey else self.image
        size = framing.resized(*image.size)
        if size[0] * size[1] > 200 * framing.size[0] * framing.size[1]:
            # A strip one pixel high would take gigabytes when resized whole.
            image = image.crop(self._seen(framing))
            size = framing.size[1], framing.size[0]
        image = _resized(image, size, framing)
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
    if is_dicom(data):
        return _decode_dicom(data, max_pixels)
    with _opened(data, max_pixels) as opened:
        traits: list[Trait] = []
        if getattr(opened, "is_animated", False):
            traits.append("pages")
        if opened.has_transparency_data:
            traits.append("transparency")
        if (values := _deep_values(opened, data)) is None:
            opened.load()
            opened.info.pop("transparency", None)
            image = opened if opened.mode in ("L", "RGB") else opened.convert("RGB")
        turn, camera = _exif(opened)  # only now: Pillow turns a TIFF as it loads it, and drops the tag
    if values is not None:
        low, high = window()
        image = Image.fromarray(np.rint((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8))
        traits.append("deep")
    return _photo(image if turn is None else image.transpose(turn), traits, {"camera": camera})


def check_header(data: bytes, *, max_pixels: int) -> None:
    """Refuses at once what is no image, or too large a one."""
    if is_dicom(data):
        from conceptloop.images import dicom

        dicom.read(data, max_pixels)
    else:
        with _opened(data, max_pixels):
            pass


def value_range(data: bytes, *, max_pixels: int | None = None) -> Window | None:
    """The lowest and highest value of an image that needs the dataset's scale. Others are not decoded."""
    if is_dicom(data):
        return None
    with _opened(data, max_pixels) as opened:
        values = _deep_values(opened, data)
    return None if values is None else (float(values.min()), float(values.max()))


def _resized(image: Image.Image, size: tuple[int, int], framing: Framing) -> Image.Image:
    if framing.convention == "torchvision":
        return image.resize(size, _RESAMPLING[framing.interpolation])
    # Resizing a tensor differs from Pillow's by a level in a few pixels. Only workers get here.
    from torchvision.transforms.v2 import functional as tv

    mode = tv.InterpolationMode(framing.interpolation)
    return tv.to_pil_image(tv.resize(tv.pil_to_tensor(image), [size[1], size[0]], mode))


def _decode_dicom(data: bytes, max_pixels: int | None) -> Photo:
    from conceptloop.images import dicom  # here, since pydicom is slow to import

    scan = dicom.read(data, max_pixels)
    traits: list[Trait] = ["slice"] if dicom.is_slice(scan) else []
    return _photo(Image.fromarray(dicom.pixels(scan)), traits, dicom.columns(scan))


def _photo(image: Image.Image, traits: list[Trait], said: dict[str, str]) -> Photo:
    texts = {
        name: " ".join("".join(filter(str.isprintable, text)).split())[:80] for name, text in said.items()
    }
    columns = {name: text for name, text in texts.items() if text}
    return Photo(image, tuple(traits), columns | {"original size": f"{image.width} × {image.height}"})


@contextmanager
def _opened(data: bytes, max_pixels: int | None) -> Iterator[Image.Image]:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        check_pixels(image.width, image.height, max_pixels)
        yield image
    except Unreadable:
        raise
    except UnidentifiedImageError:
        raise Unreadable("is not an image in a known format" if data else "is empty") from None
    except Exception as error:  # on damaged input, Pillow's decoders raise nearly every built-in error
        raise Unreadable(f"is damaged: {error}") from None


def _exif(image: Image.Image) -> tuple[Image.Transpose | None, str]:
    """The turn that sets the image upright, and the camera.

    `ImageOps.exif_transpose` also writes the tags back, and so fails on any one of them that is mistyped.
    """
    turn, camera = None, ""
    with suppress(Exception):  # damaged tags are no reason to lose a sound picture
        exif = image.getexif()
        turn = _UPRIGHT.get(exif.get(ExifTags.Base.Orientation, 1))
        maker, model = (exif.get(tag, "").strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
        camera = model if model.lower().startswith(maker.lower().partition(" ")[0]) else f"{maker} {model}"
    return turn, camera


def _deep_values(image: Image.Image, data: bytes) -> np.ndarray | None:
    """The values of an image with more than 8 bits a channel, without its alpha."""
    if image.mode == "F" or image.mode.startswith("I"):
        return np.nan_to_num(np.asarray(image).astype(np.float32), posinf=0, neginf=0)
    if image.mode not in ("RGB", "RGBA"):
        return None
    # Of 16-bit colour, Pillow keeps only the upper 8 bits, where a 12-bit sensor has next to nothing.
    if isinstance(image, PngImageFile) and ";16" in str(image.tile[0].args):
        values = imagecodecs.png_decode(data)
    elif isinstance(image, TiffImageFile) and 16 in image.tag_v2[ExifTags.Base.BitsPerSample]:
        values = imagecodecs.tiff_decode(data)
        if image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2:
            values = np.moveaxis(values, 0, -1)
    else:
        return None
    return values[..., (0, 1, 2) if values.shape[2] > 2 else (0, 0, 0)].astype(np.float32)
