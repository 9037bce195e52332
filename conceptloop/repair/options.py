"""What a repair can be asked to do, and what it reports on the way. Needs no torch."""

from dataclasses import dataclass
from typing import Literal

Setting = Literal["all", "head", "new"]
Method = Literal["auto", "core"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """`None` leaves the choice to the repair."""

    setting: Setting = "all"
    method: Method = "auto"
    strength: float | None = None  # λ, the weight of the CoRe term
    learning_rate: float | None = None
    epochs: int | None = None
    flips: bool = False  # mirror and turn the pictures; only where that cannot change a label
    seed: int = 0


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    planned: int  # the repair may stop sooner
    loss: float  # cross-entropy
    penalty: float  # the CoRe term, times λ
    accuracy: float  # on the validation split; with flagged concepts, of its worst edited group
    merit: float  # the same, finer grained: what epochs and runs are ranked on
    kept: bool  # its weights are the ones to keep, so far
