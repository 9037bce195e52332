"""What is known of a condition. Plain values, stored as JSON: this module needs no torch."""

from dataclasses import dataclass, field

GROUPS = "Taken alike"  # what groups that were found are called, where a column's name would stand


@dataclass(frozen=True, kw_only=True)
class Condition:
    """A probe, a column of the table or, with neither, a group of photos that were found to be taken alike.

    A picture is in one *cell*: a column's value, a group, or the low or the high side of a probe's level.
    """

    probe: str | None = None
    column: str | None = None
    cell_names: list[str] = field(default_factory=list)
    counts: list[list[int]] = field(default_factory=list)  # training pictures, by class and cell
    example_cells: list[int] = field(default_factory=list)  # the cell of each of the concept's examples

    # Of a column or group: the model's record on validation pictures, by class and cell.
    tried: list[list[int]] = field(default_factory=list)
    right: list[list[int]] = field(default_factory=list)

    # Of a probe.
    aspect: int = 0  # which of the probe's aspects is the level
    usual: list[list[float]] = field(default_factory=list)  # each class's profile; empty without pictures
    low: int = 0  # the class with the lowest level
    high: int = 0
    cuts: tuple[float, float] = (0.0, 0.0)  # a level between these is on neither side
    one_way: bool = False  # no edit undoes it, so only real photos can test the class that has it
    towards: int = 1  # the side that photos can be moved to, if it is one way
    histograms: list[list[int]] = field(default_factory=list)  # of the level, by class, on one scale
    together: list[str] = field(default_factory=list)  # probes that had to move too, for the effect to show

    # Of a found group: a picture is in the cell whose backdrop is nearest to its own.
    backdrops: list[list[float]] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.probe.capitalize() if self.probe else self.column or GROUPS
