"""Near copies among photos: saved again, resized, lightly cropped, mirrored or exposed otherwise.

A short descriptor names a few suspects for each photo, and `alignment.mismatch` judges them.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from conceptloop.images.alignment import SIDE, mismatch, sample, standardised, whole

# A copy has at most this share of the mismatch that the photo has with those that are merely alike. No fixed
# bound could serve: two castings differ less than a steel texture does from its own JPEG.
_STANDS_OUT = 0.25
_MOST_MISMATCH = 0.15  # where nothing is alike; X-rays of two people come down to about this
_SUSPECTS, _FURTHER = 3, 8  # neighbours that are tried for each photo, and then for each family
_MERELY_ALIKE = (47, 63)  # ranks among its neighbours, far enough down to be past its copies
_COARSE, _LENGTH = 14, 48  # a descriptor is made from this many samples a side, and has this many numbers
_TAUGHT, _MOST_CUT = 1024, 0.1  # crops from which it is learned, and the share that they lose on a side
_CELL, _PROBED = 250, 16  # photos in a cell of the index, and cells that are searched for each photo
_BATCH = 64
_MIRRORS = tuple(np.s_[..., ::down, ::across] for down in (1, -1) for across in (1, -1))


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """All that is needed of a uint8 `[H, W, 3]` picture."""
    grey = Image.fromarray(picture).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def find_lookalikes(thumbnails: Sequence[np.ndarray], *, known: int = 0) -> list[tuple[int, int]]:
    """Pairs of positions, the lower first, without those among the first `known`.

    Of a family of copies, each is paired with only a few of the others.
    """
    if len(thumbnails) <= max(1, known):
        return []
    neighbours = _neighbours(_describe(thumbnails))
    suspects = _pairs(neighbours, np.arange(len(thumbnails)), range(_SUSPECTS))
    pairs, apart = _close(thumbnails, suspects, known)
    if not len(pairs):
        return []
    photos = np.unique(pairs[:, :2])
    bounds = np.zeros(len(thumbnails))
    bounds[photos] = _STANDS_OUT * _usual_mismatch(thumbnails, neighbours, photos) + 1e-4
    copies = pairs[apart <= bounds[pairs[:, :2]].max(1)]

    # Among parts that look alike, the first suspects are often the wrong ones, or all of one's own family.
    family = families(copies[:, :2], len(thumbnails))
    pairs, apart = _close(thumbnails, _strangers(neighbours, photos, family), known)
    copies = np.vstack([copies, pairs[apart <= bounds[pairs[:, :2]].max(1)]])
    return sorted({(first, second) for first, second, _ in copies.tolist()})


def families(pairs: Sequence[tuple[int, int]] | np.ndarray, count: int) -> np.ndarray:
    """A number for each photo, the same for all that are joined by pairs."""
    ends = np.array(pairs, int).reshape(-1, 2).T
    return connected_components(coo_array((np.ones(len(pairs)), ends), (count, count)), directed=False)[1]


def _close(thumbnails: Sequence[np.ndarray], pairs: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
    """Those of the pairs that may be copies, and their mismatch."""
    pairs[:, :2].sort(1)
    pairs = np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 1] >= known)], axis=0)
    apart = _mismatches(thumbnails, pairs)
    return pairs[apart <= _MOST_MISMATCH], apart[apart <= _MOST_MISMATCH]


def _strangers(neighbours: np.ndarray, photos: np.ndarray, family: np.ndarray) -> np.ndarray:
    """For each family among `photos`, pairs with its next few neighbours outside it."""
    ranks = np.arange(_SUSPECTS, _MERELY_ALIKE[0])
    pairs, rank = _pairs(neighbours, photos, ranks), np.tile(ranks, len(photos))
    outside = family[pairs[:, 0]] != family[pairs[:, 1]]
    pairs = pairs[outside][np.lexsort((rank[outside], family[pairs[outside, 0]]))]
    owners = family[pairs[:, 0]]
    return pairs[np.arange(len(pairs)) - np.searchsorted(owners, owners) < _FURTHER]


def _usual_mismatch(
    thumbnails: Sequence[np.ndarray], neighbours: np.ndarray, photos: np.ndarray
) -> np.ndarray:
    """How much each of the photos differs from those that are merely alike."""
    ranks = np.minimum(_MERELY_ALIKE, [len(thumbnails) // 6, len(thumbnails) // 5]).clip(_SUSPECTS)
    usual = _mismatches(thumbnails, _pairs(neighbours, photos, ranks)).reshape(len(photos), -1)
    # A failed alignment makes a photo seem far from all, so the set's closer pairs also bound it.
    return np.minimum(usual.mean(1), np.quantile(usual, 0.1))


def _pairs(neighbours: np.ndarray, photos: np.ndarray, ranks: Sequence[int] | np.ndarray) -> np.ndarray:
    """Rows of a photo, its neighbour at each rank, and the mirror in which they match."""
    return np.column_stack([photos.repeat(len(ranks)), neighbours[photos][:, ranks].reshape(-1, 2)])


def _stack(thumbnails: Sequence[np.ndarray], rows: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.array([thumbnails[row] for row in rows], np.float32)


def _coarse(thumbnails: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return sample(thumbnails, boxes, _COARSE, 0.5 * SIDE / _COARSE)


def _describe(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """`[mirror, photo, _LENGTH]`, of length 1."""
    centre, directions = _learn(thumbnails)
    parts = []
    for rows in _batches(np.arange(len(thumbnails))):
        batch = _stack(thumbnails, rows)
        coarse = _coarse(batch, whole(len(batch), 0.9))
        parts.append([(standardised(coarse[mirror]) - centre) @ directions for mirror in _MIRRORS])
    descriptors = np.concatenate(parts, 1)
    return descriptors / (np.linalg.norm(descriptors, axis=2, keepdims=True) + 1e-6)


def _learn(thumbnails: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which these photos differ most from each other, and least from crops of themselves.

    This is Fisher's discriminant. A fixed descriptor would see little but what all castings share.
    """
    random = np.random.default_rng(0)
    plain, changed = [], []
    for rows in _batches(np.arange(_TAUGHT) * len(thumbnails) // _TAUGHT):
        batch, boxes = _stack(thumbnails, rows), whole(len(rows), 0.9)
        plain.append(standardised(_coarse(batch, boxes)))
        cuts = random.uniform(0, _MOST_CUT, (2, len(rows), 2)).astype(np.float32) * SIDE / 2
        boxes += np.stack([cuts[0] - cuts[1], -0.9 * (cuts[0] + cuts[1])], 2)
        gain, gamma = np.exp(random.normal(0, 0.15, (2, len(rows), 1, 1))).astype(np.float32)
        changed.append(standardised((gain * _coarse(batch, boxes) / 255).clip(1e-3, 1) ** gamma * 255))
    photos, changes = np.concatenate(plain), np.concatenate(changed) - np.concatenate(plain)
    centre = photos.mean(0)
    within = changes.T.astype(np.float64) @ changes
    between = (photos - centre).T.astype(np.float64) @ (photos - centre)
    # Shrunk, since a small set shows only some of the ways in which a crop can differ.
    within += (0.05 * np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    spread, axes = np.linalg.eigh(whitening.T @ between @ whitening)
    weights = (spread[-_LENGTH:].clip(0) + 1) ** -0.25  # so that the first few directions do not decide alone
    return centre, (whitening @ axes[:, -_LENGTH:] * weights).astype(np.float32)


def _neighbours(descriptors: np.ndarray) -> np.ndarray:
    """`[photo, rank, 2]`: the neighbour, or -1 if there are too few, and its mirror.

    Photos are filed under the nearest of some of them, and each is compared only with a few such cells.
    """
    plain = descriptors[0]
    count, keep = len(plain), _MERELY_ALIKE[-1] + 1
    anchors = plain[:: _CELL if count > _CELL * _PROBED else count]
    nearness = np.full((count, keep), -np.inf, np.float32)
    found = np.full((count, keep, 2), -1, np.int32)
    cells, probes = _cells(descriptors, anchors)
    for cell in range(len(anchors)):
        members, asking = np.flatnonzero(cells == cell), np.flatnonzero((probes == cell).any(1))
        for rows, columns in product(_batches(asking, 1024), _batches(members, 1024)):
            mirrored = descriptors[:, rows] @ plain[columns].T
            near = np.where(rows[:, None] == columns, -np.inf, mirrored.max(0))
            near = np.hstack([nearness[rows], near])
            others = np.hstack([found[rows, :, 0], np.broadcast_to(columns, (len(rows), len(columns)))])
            best = np.argpartition(-near, keep - 1, 1)[:, :keep]
            nearness[rows], found[rows, :, 0] = (np.take_along_axis(each, best, 1) for each in (near, others))
    found[np.isinf(nearness), 0] = -1
    found = np.take_along_axis(found, np.argsort(-nearness, 1, kind="stable")[..., None], 1)
    for rows in _batches(np.arange(count), 1024):
        found[rows, :, 1] = (plain[found[rows, :, 0]] @ descriptors[:, rows].transpose(1, 2, 0)).argmax(2)
    return found


def _cells(descriptors: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's own cell, and those in which to look for its copies. Mirror images share a cell."""
    batches = _batches(np.arange(descriptors.shape[1]), 1024)
    probes = np.vstack(
        [np.argsort(-(descriptors[:, rows] @ anchors.T).max(0), 1)[:, :_PROBED].copy() for rows in batches]
    )
    return probes[:, 0], probes


def _batches(rows: np.ndarray, size: int = _BATCH) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _mismatches(thumbnails: Sequence[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """`pairs` has rows of two photos and a mirror."""
    found = np.ones(len(pairs), np.float32)
    for number, mirror in enumerate(_MIRRORS):
        for rows in _batches(np.flatnonzero((pairs[:, 2] == number) & (pairs[:, 1] >= 0))):
            first, second = (_stack(thumbnails, pairs[rows, side]) for side in (0, 1))
            found[rows] = mismatch(first, np.ascontiguousarray(second[mirror]))
    return found
