"""Where the drawn parts' rings are."""

import numpy as np
from scipy import ndimage

from tests.support.projects import images_of


def training(label=None):
    return [image for image in images_of() if image.split == "train" and label in (None, image.label)]


def held_out():
    return [image for image in images_of() if image.split != "train"]


def ring(person, image_id):
    """The metal is brighter than the bench."""
    picture = person.picture(f"{person.pages}/images/{image_id}/picture")
    return ndimage.binary_fill_holes(ndimage.binary_closing(picture.max(2) > 125))


def box_around(person, image_id):
    places = np.argwhere(ring(person, image_id))[:, ::-1]
    corners = [(places.min(0) / 32).tolist(), ((places.max(0) + 1) / 32).tolist()]
    return {"image_id": image_id, "points": corners, "radius": 0.02, "tool": "box"}


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()
