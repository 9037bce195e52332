"""The one estimate of reliance, which the review, the check and the gate share. Needs no torch."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

# "natural" pictures are untouched ones that go against their class: with the concept where it is rare,
# or without it where it is usual.
Edit = Literal["untouched", "erased", "added", "control", "natural"]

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
        tried, left = len(changed), int((~by_control).sum())
        if not left:
            return cls(0.0, 0.0, 1.0, tried)
        net, low, high = (tried * share for share in difference(changed, by_control))
        base = max(left, tried / 3)
        return cls(*(min(1.0, max(0.0, share)) for share in (net / base, low / base, high / left)), tried)


def difference(one: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    """`mean(one) - mean(other)` for paired yes/no outcomes, with one-sided 95% bounds.

    Only the pairs that disagree carry information. Their two Wilson intervals are combined as Newcombe does.
    """
    up, down = (Share.of(only, z=_ONE_SIDED) for only in (one & ~other, other & ~one))
    net = up.value - down.value
    # A picture that counts for one side cannot count for the other, so the two shares move apart.
    apart = math.sqrt(up.value * down.value / max((1 - up.value) * (1 - down.value), 1e-9))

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
