"""The Importance Alignment Score. Needs no torch."""

from collections.abc import Mapping
from statistics import fmean


def ias(importance: Mapping[int, float], ratings: Mapping[int, float]) -> float | None:
    """Equation 2: the mean of `|importance - rating|` over the rated concepts. Lower is better.

    ΔIAS is the teacher's minus the student's. A concept with no pixels has importance 0.
    """
    gaps = [abs(importance.get(concept, 0.0) - rating) for concept, rating in ratings.items()]
    return fmean(gaps) if gaps else None
