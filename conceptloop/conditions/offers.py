"""Which photo of a pool to offer next. Needs no torch, so the server can answer each key at once."""

from collections.abc import Mapping

import numpy as np

_TRUST = 2.0  # in what the answers say of similar photos, against the first ranking
_DOUBT = 0.3  # in each answer


def offers(chances: np.ndarray, similarity: np.ndarray, answers: Mapping[int, bool]) -> np.ndarray:
    """The rows without an answer, the likeliest to fill a cell first. `answers` say which did fill one.

    A Gaussian process carries each surprise over to the photos that look alike.
    """
    answered, scores = np.array(list(answers), int), chances.astype(float)
    if len(answered):
        surprise = np.array(list(answers.values())) - scores[answered]
        among = similarity[np.ix_(answered, answered)].astype(float) + _DOUBT * np.eye(len(answered))
        scores = scores + _TRUST * similarity[:, answered].astype(float) @ np.linalg.solve(among, surprise)
    order = np.argsort(-scores, kind="stable")
    return order[~np.isin(order, answered)]
