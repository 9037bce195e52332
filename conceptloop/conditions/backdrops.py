"""Groups of photos that were taken alike, found from what lies at the picture's rim.

The rim shows the bench, the light box or the scanner, and least of the subject. Groups count only if hardly
any photo lies between them: grass that shades into carpet is a matter for the surroundings.
"""

import numpy as np

from conceptloop.runtime.data import Dataset, chunks

_RIM = 0.06  # of the side
_MOST = 4  # groups
_SMALLEST = 0.05  # of the photos
_FEWEST = 10
_APART = 0.08  # the least difference between two groups, in a colour from 0 to 1
_BETWEEN = 0.15  # the most photos in the middle third between two groups, as a share of the smaller


def backdrops_of(data: Dataset) -> np.ndarray:
    return np.concatenate([backdrops(data.pictures[rows]) for rows in chunks(len(data), 64)])


def backdrops(pictures: np.ndarray) -> np.ndarray:
    """The median colour at the rim of stored pictures, `[N, 3]` in 0..1. A mark does not move it."""
    stride = max(1, min(pictures.shape[1:3]) // 48)
    thin = pictures[:, ::stride, ::stride]
    rim, depth = np.ones(thin.shape[1:3], bool), max(1, round(_RIM * min(thin.shape[1:3])))
    rim[depth:-depth, depth:-depth] = False
    return np.median(thin[:, rim], axis=1) / 255


def nearest(colours: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.linalg.norm(colours[:, None] - centres, axis=2).argmin(1)


def find_groups(colours: np.ndarray) -> np.ndarray:
    """The groups' centres, darkest first. There is one if the photos do not fall apart."""
    waiting, whole = [colours], []
    while waiting:
        group = waiting.pop(0)
        side = _split(group, max(_FEWEST, _SMALLEST * len(colours)))
        if side is None or len(whole) + len(waiting) + 2 > _MOST:
            whole.append(group.mean(0))
        else:
            waiting += [group[side], group[~side]]
    return np.array(sorted(whole, key=np.sum))


def names(centres: np.ndarray) -> list[str]:
    step = np.diff(centres, axis=0)
    if (step.std(1) > step.mean(1)).any():  # they differ more in hue than in shade
        return [f"backdrop {number}" for number in range(1, len(centres) + 1)]
    shades = {2: ["darker", "lighter"], 3: ["darkest", "middling", "lightest"]}
    return [
        f"{shade} backdrop" for shade in shades.get(len(centres), ["darkest", "dark", "light", "lightest"])
    ]


def _split(colours: np.ndarray, smallest: float) -> np.ndarray | None:
    """Along the direction in which they differ most, at the emptiest place that leaves two groups."""
    centred = colours - colours.mean(0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    best, side = _BETWEEN, None
    for cut in np.linspace(along.min(), along.max(), 34)[1:-1]:
        low, high = along[along <= cut], along[along > cut]
        if (fewer := min(len(low), len(high))) < smallest:
            continue
        start, end = np.median(low), np.median(high)
        between = (abs(along - cut) < (end - start) / 6).sum() / fewer
        if end - start > _APART * np.sqrt(3) and between < best:
            best, side = between, along > cut
    return side
