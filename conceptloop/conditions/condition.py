"""What is known of a condition. Plain values, stored as JSON: this module needs no torch."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Condition:
    """A probe, a column of the table or, with neither, a group of photos that were found to be taken alike.

    A picture is in one *cell*: a column's value, a group, or the low or the high side of a probe's level.
    """

    probe: str | None = None
    column: str | None = None
    cell_names: list[str] = field(default_factory=list)
    counts: list[list[int]] = field(default_factory=list)  # training pictures, by class and cell

    # Of a probe.
    aspect: int = 0  # which of the probe's aspects is the level
    usual: list[list[float]] = field(default_factory=list)  # each class's profile; empty without pictures
    low: int = 0  # the class with the lowest level
    high: int = 0
    cuts: tuple[float, float] = (0.0, 0.0)  # a level between these is on neither side
    one_way: bool = False  # no edit undoes it, so only real photos can test the class that has it

    # Of a found group: a picture is in the cell of the nearest centre, once its look is divided by `scale`.
    centres: list[list[float]] = field(default_factory=list)
    scale: list[float] = field(default_factory=list)
