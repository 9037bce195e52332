"""The one estimate of reliance, which the review, the check and the gate share. Needs no torch."""

import math
from dataclasses import dataclass

import numpy as np

_TWO_SIDED, _ONE_SIDED = 1.96, 1.645  # 95%


@dataclass(frozen=True)
class Reliance:
    """The share of decisions that an edit changes, net of its control. Each bound holds at 95% by itself."""

    value: float
    low: float
    high: float
    tried: int

    @classmethod
    def of(cls, changed: np.ndarray, by_control: np.ndarray) -> "Reliance":
        """From whether the edit, and its control, changed the decision on each picture.

        The control's changes are subtracted, and the rest is a share of the decisions that the control left
        alone (Abbott's correction): a model that inspects parts takes many a patch for a defect. Those count
        as at least a third, or two or three pictures would decide. Only `high` goes without that floor.
        """
        if by_control.all():
            return cls(0.0, 0.0, 1.0, len(changed))
        return cls._net(difference(changed, by_control), 1 - by_control.mean(), len(changed))

    @classmethod
    def between(cls, wrong: np.ndarray, wrong_as_usual: np.ndarray) -> "Reliance":
        """The same where no edit is needed: from mistakes on real counter-examples, and on usual photos."""
        if not len(wrong) or wrong_as_usual.all():
            return cls(0.0, 0.0, 1.0, len(wrong))
        one, other = (Share.of(outcomes, z=_ONE_SIDED) for outcomes in (wrong, wrong_as_usual))
        return cls._net(_newcombe(one, other, 0.0), 1 - other.value, len(wrong))

    @classmethod
    def _net(cls, gap: tuple[float, float, float], left: float, tried: int) -> "Reliance":
        shares = np.divide(gap, (max(left, 1 / 3), max(left, 1 / 3), left))
        value, low, high = shares.clip(0, 1).tolist()
        return cls(value, low, high, tried)


def difference(one: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    """`mean(one) - mean(other)` for paired yes/no outcomes, with one-sided 95% bounds.

    Only the pairs that disagree carry information. Their two Wilson intervals are combined as Newcombe does.
    """
    up, down = (Share.of(only, z=_ONE_SIDED) for only in (one & ~other, other & ~one))
    # A picture that counts for one side cannot count for the other, so the two shares move apart.
    apart = math.sqrt(up.value * down.value / max((1 - up.value) * (1 - down.value), 1e-9))
    return _newcombe(up, down, apart)


def _newcombe(up: "Share", down: "Share", apart: float) -> tuple[float, float, float]:
    net = up.value - down.value

    def reach(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 + 2 * apart * first * second)

    low = net - reach(up.value - up.low, down.high - down.value)
    return net, low, net + reach(up.high - up.value, down.value - down.low)


@dataclass(frozen=True)
class Share:
    """A count, with its 95% Wilson interval."""

    count: int
    total: int
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: np.ndarray, *, z: float = _TWO_SIDED) -> "Share":
        count, total = int(hits.sum()), len(hits)
        centre = (count + z**2 / 2) / (total + z**2)
        half = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
        return cls(count, total, count / total, max(0.0, centre - half), min(1.0, centre + half))
