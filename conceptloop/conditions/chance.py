"""Whether classes differ by more than chance. `scipy.stats` has these tests, but takes long to import."""

import numpy as np
from scipy.special import chdtrc

from conceptloop.conditions.gaps import expected

_BY_CHANCE = 1e-4  # for each of a dozen levels: one set in a thousand shows a difference that is not there


def levels_differ(levels: np.ndarray, labels: np.ndarray) -> bool:
    """By Kruskal and Wallis's test on ranks."""
    _, places, ties = np.unique(levels, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[places] - len(levels) / 2
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    between = (np.bincount(classes, ranks) ** 2 / sizes).sum()
    return bool(chdtrc(len(sizes) - 1, (len(levels) - 1) * between / max(ranks @ ranks, 1e-9)) < _BY_CHANCE)


def counts_differ(counts: np.ndarray) -> bool:
    """By Pearson's test on a table of classes against cells."""
    seen = counts[counts.any(1)][:, counts.any(0)]
    freedom = (seen.shape[0] - 1) * (seen.shape[1] - 1)
    return bool(chdtrc(freedom, ((seen - expected(seen)) ** 2 / expected(seen)).sum()) < _BY_CHANCE)
