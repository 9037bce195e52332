"""What the method finds out about a concept. Plain values: this module needs no torch.

A `row` is a position in the `Dataset` that was scored.
"""

from dataclasses import dataclass
from typing import Literal

from conceptloop.conditions.condition import Condition
from conceptloop.thresholds import THRESHOLDS

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the picture


@dataclass(frozen=True)
class Example:
    row: int
    box: Box  # a square around the concept's largest piece, for a close-up
    kind: Literal["typical", "borderline"]


@dataclass(frozen=True)
class Effect:
    """The share of decisions that editing the concept changes, net of a control edit."""

    value: float
    # The stronger of adding it to other classes and erasing it from its own. A probe is moved to another
    # level, and the values of a column are compared.
    edit: Literal["add", "erase", "move", "compare"]
    label: int  # its own class: the one that shows most of it
    tried: int  # pictures that were edited
    low: float = 0.0  # each bound holds at 95%
    high: float = 1.0


@dataclass(frozen=True)
class Finding:
    importance: float
    relevance: float  # importance before it is divided by the largest among the concepts
    effect: Effect
    share: list[float]  # per class, the share of images that contain the concept
    area: float  # its mean share of the pixels, in the images that contain it
    surrounds: int | None  # the concept that it is a halo of
    examples: list[Example]  # best first, classes taking turns
    condition: Condition | None = None  # of a concept that has no pixels
    mark: bool | None = None  # whether it was found as a mark or as a region; None if neither

    @property
    def on_top(self) -> bool:
        """Where concepts overlap, a mark lies on top of a region."""
        return self.area <= THRESHOLDS.small if self.mark is None else self.mark

    @property
    def rank(self) -> tuple[float, float]:
        """By effect. Between equal effects the smaller does as much with less; a condition has no area."""
        return -self.effect.value, self.area
