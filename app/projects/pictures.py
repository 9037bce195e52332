"""An image's pixels, out of its pack."""

import io
import math

import numpy as np
import PIL.Image

from conceptloop.app import storage
from conceptloop.app.projects.records import Image, Project
from conceptloop.images.decode import decode


def pictures_key(pack: str) -> str:
    return f"{pack}.pictures"


def originals_key(pack: str) -> str:
    return f"{pack}.originals"


def picture(project: Project, image: Image) -> np.ndarray:
    """What the model sees: uint8 `[H, W, 3]`."""
    shape = (*project.size, 3)
    raw = storage.get_range(pictures_key(image.pack), image.position * math.prod(shape), math.prod(shape))
    return np.frombuffer(raw, np.uint8).reshape(shape)


def original(image: Image) -> bytes:
    """The file as it was imported."""
    return storage.get_range(originals_key(image.pack), image.offset, image.length)


def sharp_view(project: Project, data: bytes) -> bytes:
    """A JPEG of the part of a photo that the model sees, at the photo's own resolution."""
    framing = project.teacher.spec.framing
    view = decode(data, window=framing.known_window).view(framing)
    file = io.BytesIO()
    view.save(file, "JPEG", quality=95, subsampling=0, icc_profile=None)
    return file.getvalue()


def png(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    PIL.Image.fromarray(array).save(file, "PNG", compress_level=1)
    return file.getvalue()
