"""What the check saw: both models' decisions, picture by picture. Plain values that need no torch."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from conceptloop.concepts.findings import Effect
from conceptloop.thresholds import THRESHOLDS, Thresholds

# "widened" erases a mark with what lies around it, "moved" gives a picture another class's level of a
# condition, and "swapped" edits all flags at once. "natural" and "challenge" pictures are untouched: those
# that go against their class, and the user's own hard ones.
Edit = Literal["untouched", "erased", "added", "widened", "moved", "swapped", "natural", "challenge"]
# A group is a column's value, or photos that were taken alike. No edit can stand in for it.
Kind = Literal["mark", "surroundings", "probe", "group"]


@dataclass(frozen=True)
class Answers:
    """One model's decisions and, with two classes, the chance that it gave the second."""

    classes: list[int]
    chances: list[float] | None

    def decide(self, threshold: float = 0.5) -> np.ndarray:
        if self.chances is None or threshold == 0.5:
            return np.array(self.classes, int)
        return (np.array(self.chances) >= threshold).astype(int)


@dataclass(frozen=True)
class Trial:
    """Held-out pictures under one edit."""

    edit: Edit
    concepts: list[int]  # those that were edited
    teacher: Answers
    student: Answers
    rows: list[int] | None = None  # None for the untouched pictures, which are all there and have no control
    teacher_control: Answers | None = None
    student_control: Answers | None = None


@dataclass(frozen=True)
class Wanted:
    """Real photos that the check lacks: about `count` of the class `label`."""

    label: int
    count: int
    like: int | None = None  # with the concept as it is in this other class
    cell: str | None = None  # or with this value of a group


@dataclass(frozen=True)
class Flag:
    concept: int
    kind: Kind
    edited: list[int]  # the `concepts` of its trials: itself, or all the parts of one thing
    effect: float = 0.0  # what the review showed
    # The outline of an exchanged background can give the class away, and no edit undoes a blur.
    needs_real: bool = False  # so edits can expose a model but not clear it
    against: list[int] = field(default_factory=list)  # rows: real photos that go against their class
    counter: list[Wanted] = field(default_factory=list)  # the kinds of photo that would go against theirs


@dataclass(frozen=True)
class Output:
    """Another yes/no output of the network, on the untouched pictures."""

    index: int
    truth: list[int]  # the old model's answer, where the table has none
    teacher: list[int]
    student: list[int]


@dataclass(frozen=True)
class Evidence:
    classes: int
    labels: list[int]  # of the test pictures, and then of the challenge ones
    trials: list[Trial]  # the untouched pictures first
    flags: list[Flag] = field(default_factory=list)
    together: list[int] = field(default_factory=list)  # the `concepts` of the trials that edit all flags
    challenge: list[int] = field(default_factory=list)  # rows
    columns: dict[str, list[str]] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    effects: dict[int, Effect] = field(default_factory=dict)  # of the concepts with no flag, on the student
    approved: list[int] = field(default_factory=list)
    kept_old: bool = False  # no epoch did better than the old weights, so the student has those
    thresholds: Thresholds = THRESHOLDS
