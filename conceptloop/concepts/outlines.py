"""Outlines: what a person says of a picture's pixels, as int8. Needs no torch."""

import numpy as np

UNSAID, THING, NOT, AROUND = 0, 1, -1, 2  # `AROUND` fills a box or a loop that holds the thing


def exact(mask: np.ndarray) -> np.ndarray:
    """The outline of a mask that is right as it is."""
    return np.where(mask, THING, NOT).astype(np.int8)
