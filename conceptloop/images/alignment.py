"""How much two thumbnails differ in their fine detail, once one is zoomed and shifted onto the other."""

from functools import cache

import numpy as np

SIDE = 64  # of a thumbnail
_FINER = 16  # places between two pixels at which a thumbnail can be sampled
# Coarse to fine: samples a side, their blur in pixels, steps, and the mismatch past which a pair is given up.
_LEVELS = ((12, 3.5, 2, 0.5), (20, 1.8, 2, 0.2), (32, 1.0, 2, 0.15))
_NOISE = 1.0  # grey levels; detail fainter than this is left by compression
_CLIPPED = 8, 247  # grey levels past which another exposure has lost the detail


def sample(thumbnails: np.ndarray, boxes: np.ndarray, count: int, blur: float) -> np.ndarray:
    """`[N, count, count]`, out of boxes `[N, 2, 2]`: the centre and half the length, down and across."""
    places = boxes[..., :1] + boxes[..., 1:] * np.linspace(-1, 1, count, dtype=np.float32)
    weights = _weights(blur)[np.rint(places.clip(0, SIDE - 1) * _FINER).astype(np.intp)]
    return weights[:, 0] @ thumbnails @ weights[:, 1].transpose(0, 2, 1)


def whole(count: int, share: float = 1.0) -> np.ndarray:
    """Boxes around the middle `share` of each side."""
    return np.tile(np.array([1, share], np.float32) * (SIDE - 1) / 2, (count, 2, 1))


def standardised(values: np.ndarray) -> np.ndarray:
    """`[N, -1]`, each with a mean of 0 and a length of 1."""
    flat = values.reshape(len(values), -1)
    flat = flat - flat.mean(1, keepdims=True)
    return flat / (np.sqrt(np.einsum("ij,ij->i", flat, flat))[:, None] + 1e-3)


def mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For float32 `[N, SIDE, SIDE]`: 0 where both show the same detail, 1 where they are unrelated."""
    result, left = np.ones(len(first), np.float32), np.arange(len(first))
    fixed, moving = whole(len(first), 0.82), whole(len(first), 0.82)  # room for either to be the crop
    for count, blur, steps, hopeless in _LEVELS:
        moving, apart = _fit(first, second, fixed, moving, count, blur, steps)
        keep = (apart < hopeless) & (np.abs(np.log(moving[..., 1] / fixed[..., 1])).max(1) < 0.35)
        if not keep.any():
            return result
        first, second, fixed, moving, left = (each[keep] for each in (first, second, fixed, moving, left))
    result[left] = _detail_mismatch(sample(first, fixed, 48, 0.7), sample(second, moving, 48, 0.7))
    return result


def _fit(
    first: np.ndarray,
    second: np.ndarray,
    fixed: np.ndarray,
    moving: np.ndarray,
    count: int,
    blur: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Lucas and Kanade's steps on the moving box. Also gives 1 less the correlation before the last."""
    target = _band(sample(first, fixed, count, blur), count / 6)
    target = standardised(target).reshape(target.shape)
    line = np.linspace(-1, 1, count, dtype=np.float32)
    slope = np.asarray(np.gradient(np.eye(count, dtype=np.float32), line, axis=0))
    down, across = slope @ target, target @ slope.T
    changes = np.stack([down, down * line[:, None], across, across * line], 1).reshape(len(first), 4, -1)
    inverse = np.linalg.inv(changes @ changes.transpose(0, 2, 1) + 1e-2 * np.eye(4, dtype=np.float32))
    for _ in range(steps):
        error = standardised(_band(sample(second, moving, count, blur), count / 6)) - target.reshape(
            len(first), -1
        )
        step = (inverse @ (changes @ error[..., None])).reshape(-1, 2, 2).clip(-0.2, 0.2)
        moving = moving - step * moving[..., 1:]
    return moving, np.einsum("ij,ij->i", error, error) / 2


def _detail_mismatch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Faint detail counts as much as strong edges, which look-alike parts share. Exposure drops out too."""
    usable = (np.minimum(first, second) > _CLIPPED[0]) & (np.maximum(first, second) < _CLIPPED[1])
    weight = _blurred(usable.astype(np.float32), 1.5) ** 4
    details = []
    for values in (first, second):
        band = _band(values, 1.5)
        details.append(standardised(weight * band / np.sqrt(_blurred(band * band, 2.0) + _NOISE**2)))
    return 1 - np.einsum("ij,ij->i", *details)


def _band(values: np.ndarray, blur: float) -> np.ndarray:
    return values - _blurred(values, blur)


def _blurred(values: np.ndarray, blur: float) -> np.ndarray:
    weights = _weights(blur, values.shape[-1], 1)
    return weights @ values @ weights.T


@cache
def _weights(blur: float, side: int = SIDE, finer: int = _FINER) -> np.ndarray:
    """For each place along a side, a Gaussian's weights on the pixels."""
    distances = np.arange((side - 1) * finer + 1)[:, None] / finer - np.arange(side)
    weights = np.exp(-0.5 * (distances / blur) ** 2) * (np.abs(distances) < 4 * blur)  # tiny floats are slow
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
