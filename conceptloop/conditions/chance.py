"""Whether classes differ by more than chance. `scipy.stats` has these tests, but takes long to import."""

import numpy as np
from scipy.special import chdtrc

from conceptloop.conditions.gaps import expected

_BY_CHANCE = 1e-4  # for each of a dozen levels: one set in a thousand shows a difference that is not there


def levels_differ(levels: np.ndarray, labels: np.ndarray) -> bool:
    """Each class against all others, by its sum of ranks: a test of all at once misses one among many."""
    _, places, ties = np.unique(levels, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[places] - len(levels) / 2
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    variances = sizes * (len(levels) - sizes) / (len(levels) - 1) * max(ranks.var(), 1e-9)
    return bool(chdtrc(1, (np.bincount(classes, ranks) ** 2 / variances).max()) < _BY_CHANCE / len(sizes))


def counts_differ(counts: np.ndarray) -> bool:
    """By Pearson's test on a table of classes against cells."""
    seen = counts[counts.any(1)][:, counts.any(0)]
    freedom = (seen.shape[0] - 1) * (seen.shape[1] - 1)
    return bool(chdtrc(freedom, ((seen - expected(seen)) ** 2 / expected(seen)).sum()) < _BY_CHANCE)
