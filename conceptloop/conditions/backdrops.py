"""Groups of photos that were taken alike, found from what lies at the picture's rim.

The rim shows the bench, the light box or the scanner, and least of the subject. Groups count only if few
photos lie between them: grass that shades into carpet is a matter for the surroundings.
"""

import numpy as np

from conceptloop.runtime.data import Dataset, chunks

_RIM = 0.06  # of the side
_MOST = 4  # groups
_SMALLEST = 0.05  # of the photos
_FEWEST = 10
_APART = 0.08  # the least difference between two groups, in a colour from 0 to 1
_VALLEY = 0.5  # photos lie at most this densely between two groups, against the thinner of them


def backdrops_of(data: Dataset) -> np.ndarray:
    return np.concatenate([backdrops(data.pictures[rows]) for rows in chunks(len(data), 64)])


def backdrops(pictures: np.ndarray) -> np.ndarray:
    """Of stored pictures, in 0..1: the median colour at the rim, and how much brighter the rest is.

    The second tells a bench that is lit from behind from a lighter exposure. A mark moves neither.
    """
    stride = max(1, min(pictures.shape[1:3]) // 48)
    thin = pictures[:, ::stride, ::stride]
    rim, depth = np.ones(thin.shape[1:3], bool), max(1, round(_RIM * min(thin.shape[1:3])))
    rim[depth:-depth, depth:-depth] = False
    colour = np.median(thin[:, rim], axis=1)
    return np.hstack([colour, np.quantile(thin[:, ~rim], 0.75, axis=1) - colour]) / 255


def nearest(colours: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """-1 for a picture between two groups: it would pass for a counter-example, and be none."""
    distances = np.linalg.norm(colours[:, None] - centres, axis=2)
    first, second = np.sort(distances)[:, :2].T
    return np.where(first < second / 2, distances.argmin(1), -1)


def find_groups(colours: np.ndarray) -> np.ndarray:
    """The groups' centres, darkest first. There is one if the photos do not fall apart."""
    waiting, whole = [colours], list[np.ndarray]()
    while waiting:
        group = waiting.pop(0)
        side = _split(group, max(_FEWEST, _SMALLEST * len(colours)))
        if side is None or len(whole) + len(waiting) + 2 > _MOST:
            whole.append(group.mean(0))
        else:
            waiting += [group[side], group[~side]]
    return np.array(sorted(whole, key=lambda centre: centre[:3].sum()))


def names(centres: np.ndarray) -> list[str]:
    step = np.diff(centres[:, :3], axis=0)
    if (step.std(1) > step.mean(1)).any():  # they differ more in hue than in shade
        return [f"backdrop {number}" for number in range(1, len(centres) + 1)]
    shades = {2: ["darker", "lighter"], 3: ["darkest", "middling", "lightest"]}
    return [
        f"{shade} backdrop" for shade in shades.get(len(centres), ["darkest", "dark", "light", "lightest"])
    ]


def _split(colours: np.ndarray, smallest: float) -> np.ndarray | None:
    """At the deepest valley along the direction in which they differ most, if it is deeper than chance."""
    centred = colours - colours.mean(0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    cuts = np.linspace(along.min(), along.max(), 64)
    near = (abs(along - cuts[:, None]) <= along.std() / 4).sum(1)
    peak = np.minimum(np.maximum.accumulate(near), np.maximum.accumulate(near[::-1])[::-1])
    above = (along > cuts[:, None]).sum(1)
    valleys = (near < _VALLEY * peak) & (peak - near > 3 * np.sqrt(peak + near))
    valleys &= np.minimum(above, len(along) - above) >= smallest
    if not valleys.any():
        return None
    side = along > cuts[np.where(valleys, near / peak, np.inf).argmin()]
    return side if abs(colours[side, :3].mean(0) - colours[~side, :3].mean(0)).max() > _APART else None
