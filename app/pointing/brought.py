"""Reads the masks or boxes that a user brings, and fits each to its image."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import PIL.Image
from PIL import ImageOps

from conceptloop.app.errors import Refusal
from conceptloop.app.pointing.coco import Shapes, match_names, read_coco
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.pictures import original
from conceptloop.app.projects.records import Image
from conceptloop.concepts.outlines import AROUND, THING, exact
from conceptloop.images.decode import Photo, decode
from conceptloop.images.entries import plural, some
from conceptloop.images.framing import Framing
from conceptloop.images.kinds import Unreadable
from conceptloop.images.masks import pair_masks
from conceptloop.images.sources import File

Reader = Callable[[], np.ndarray]  # gives an image's outline
_NAMED = 10  # files in a refusal


def pair(
    files: Sequence[File], images: Mapping[str, Image], framing: Framing, category: str | None = None
) -> dict[str, Reader]:
    """A reader for each of `images`, by its path, that has a mask. Refuses all if one fits no image."""
    pictures = {file.path: file for file in files if file.is_image}
    masks = pair_masks(pictures, images)
    tables = [file for file in files if file.path.lower().endswith(".json")]
    if coco := [file for file in tables if not masks or b'"annotations"' in file.read()]:
        return _pair_shapes(read_coco(coco, category), images, framing)
    if category is not None:
        raise Refusal("Only a COCO file has categories, and there is none among these files.")
    _refuse_strays(sorted(pictures.keys() - set(masks.values()) - images.keys()))
    if not masks:
        raise Refusal(f"There are no masks here. Name each after its photo, as “{next(iter(images))}.png”.")
    return {path: partial(_read_file, pictures[mask], images[path], framing) for path, mask in masks.items()}


def _pair_shapes(shapes: list[Shapes], images: Mapping[str, Image], framing: Framing) -> dict[str, Reader]:
    if not shapes:
        raise Refusal("The COCO file has no annotations.")
    matches = match_names((each.name for each in shapes), images)
    _refuse_strays([name for name, paths in matches.items() if not paths])
    joined: dict[str, Shapes] = {}
    for each in shapes:
        path, *others = matches[each.name]
        if others:
            raise Refusal(
                f"“{each.name}” could be {some([path, *others], 3)}. Give its folder in the COCO file."
            )
        joined[path] = Shapes(
            each.photo, each.annotations + (joined[path].annotations if path in joined else [])
        )
    return {path: partial(_read_shapes, each, framing) for path, each in joined.items()}


def _refuse_strays(names: Sequence[str]) -> None:
    if names:
        raise Refusal(
            f"No photo of this project goes with {plural(len(names), 'mask')}: {some(names, _NAMED)}. "
            "Nothing was imported."
        )


def _read_shapes(shapes: Shapes, framing: Framing) -> np.ndarray:
    masks, boxes = (_framed(drawn, framing) for drawn in shapes.draw(limits().pixels))
    return np.where(masks, THING, AROUND * boxes).astype(np.int8) if boxes.any() else exact(masks)


def _read_file(file: File, image: Image, framing: Framing) -> np.ndarray:
    """A mask covers its whole photo, at any size, but one of the picture's size covers the picture."""
    try:
        mask = PIL.Image.fromarray(_nonzero(file.read())).convert("L")
    except (Unreadable, OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise Refusal(f"The mask “{file.path}” cannot be read as an image. Nothing was imported.") from None
    if framing.resize is not None:  # the picture is cropped, so the photo's shape matters
        photo = decode(original(image), window=framing.known_window).image.size
        if mask.size == framing.size[::-1] != photo:
            return exact(np.asarray(mask) > 0)
        mask = mask.resize(photo, PIL.Image.Resampling.BILINEAR)
    return exact(_framed(mask, framing))


def _nonzero(content: bytes) -> np.ndarray:
    with PIL.Image.open(io.BytesIO(content)) as opened:
        if opened.width * opened.height > limits().pixels:
            raise Refusal(f"A mask has more than {limits().pixels:,} pixels, which is the limit.")
        mask = ImageOps.exif_transpose(opened)
        values = np.atleast_3d(np.asarray(mask))
        if mask.mode in ("RGBA", "LA"):
            if not values[..., -1].all():  # drawn on a clear layer
                return values[..., -1] > 0
            values = values[..., :-1]
        # JPEG leaves faint ripples around every edge.
        return values.max(2) > (values.max() // 2 if opened.format == "JPEG" else 0)


def _framed(mask: PIL.Image.Image, framing: Framing) -> np.ndarray:
    return Photo(mask, ()).picture(framing)[..., 0] > 127
