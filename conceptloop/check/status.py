"""Each flag's status, from its trials and the real photos that go against it. Needs no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from conceptloop.check.evidence import Answers, Edit, Evidence, Flag, Kind, Wanted
from conceptloop.reliance.estimate import Reliance

Status = Literal["gone", "remains", "unused", "untested"]
Why = Literal[
    "cleared",  # gone
    "moves",  # remains: an edit still changes decisions
    "real",  # remains: the model fails on real photos that go against their class
    "leftover",  # remains: it goes by what lies around the mask
    "idle",  # unused
    "not_reproduced",  # untested: no edit moves the old model as the review's did, or its control does too
    "too_few",  # untested: the interval is too wide
    "needs_real",  # untested: edits cannot clear this kind of concept
]
_STATUS: dict[Why, Status] = {
    "cleared": "gone",
    "moves": "remains",
    "real": "remains",
    "leftover": "remains",
    "idle": "unused",
    "not_reproduced": "untested",
    "too_few": "untested",
    "needs_real": "untested",
}
_EXPOSED: dict[Edit, Why] = {"natural": "real", "widened": "leftover"}
_NOTHING = Reliance(0.0, 0.0, 1.0, 0)


@dataclass(frozen=True)
class FlagResult:
    concept: int  # 0 stands for all flags together
    kind: Kind
    edited: list[int]
    status: Status
    why: Why
    before: Reliance = _NOTHING  # both on the same pictures
    after: Reliance = _NOTHING
    edit: Edit | None = None  # the edit and class that speak most for this status
    label: int | None = None
    wanted: list[Wanted] = field(default_factory=list)  # for `untested`: the held-out photos that would do

    @property
    def lessened(self) -> bool:
        return self.why != "leftover" and self.after.high < self.before.low


@dataclass(frozen=True)
class _Cell:
    """One class under one edit. Per model: whose decision the edit changed, and whose its control did."""

    edit: Edit
    label: int
    teacher: tuple[np.ndarray, np.ndarray]
    student: tuple[np.ndarray, np.ndarray]


def _reliance(cells: Sequence[_Cell]) -> tuple[Reliance, Reliance]:
    """The teacher's and the student's, over cells that are all edits or all real photos."""
    if not cells:
        return _NOTHING, _NOTHING
    estimate = Reliance.between if cells[0].edit == "natural" else Reliance.of
    teacher, student = (
        estimate(*(np.concatenate(side) for side in zip(*pairs, strict=True)))
        for pairs in ([cell.teacher for cell in cells], [cell.student for cell in cells])
    )
    return teacher, student


class Statuses:
    def __init__(self, evidence: Evidence, thresholds: tuple[float, float]) -> None:
        """`thresholds` are those of the teacher's and the student's decisions."""
        self._evidence, self._thresholds = evidence, thresholds
        self._limits, self._labels = evidence.thresholds, np.array(evidence.labels, int)
        untouched = evidence.trials[0]
        self._plain = untouched.teacher.decide(thresholds[0]), untouched.student.decide(thresholds[1])

    def of(self, flag: Flag) -> FlagResult:
        """Any test can expose a model. Only one that moved the old model can clear the new one."""
        limits, edited, real = self._limits, self._edited(flag.edited), self._real(flag.against)
        tests = real if flag.kind == "group" else [cell for cell in edited if cell.edit != "widened"]
        telling = [cell for cell in tests if self._moved(_reliance([cell])[0], cell)]

        def result(why: Why, cells: Sequence[_Cell], wanted: Sequence[Wanted] = ()) -> FlagResult:
            found = FlagResult(flag.concept, flag.kind, flag.edited, _STATUS[why], why, wanted=list(wanted))
            if not cells:
                return found
            # As in the review, the figures are those of the edit that moves the old model most.
            lead = max(cells, key=lambda cell: _reliance([cell])[0].value)
            before, after = _reliance([cell for cell in cells if cell.edit == lead.edit])
            return replace(found, before=before, after=after, edit=lead.edit, label=lead.label)

        if exposed := [cell for cell in edited + real if self._moved(_reliance([cell])[1], cell)]:
            plenty = [
                cell for cell in exposed if cell.edit == "natural" and len(cell.student[0]) >= limits.fewest
            ]
            worst = max(plenty or exposed, key=lambda cell: _reliance([cell])[1].value)
            return result(_EXPOSED.get(worst.edit, "moves"), [worst])
        before, after = _reliance(telling or tests)
        real_telling = [cell for cell in real if self._moved(_reliance([cell])[0], cell)]
        if not telling and before.tried < limits.fewest:
            if flag.kind == "group":
                return result("needs_real" if flag.counter else "idle", tests, self._lacking(flag))
            return result("too_few", tests, self._more(tests, _NOTHING))
        strongest = max((_reliance([cell])[0].high for cell in telling), default=0.0)
        if flag.kind != "group" and flag.effect >= limits.large and strongest < flag.effect / 2:
            return result("not_reproduced", telling or tests)
        if not telling:
            return result("not_reproduced" if before.high >= limits.large else "idle", tests)
        if flag.needs_real and _reliance(real_telling)[0].tried < limits.fewest:
            return result("needs_real", telling, self._lacking(flag))
        if after.high >= limits.reliance:
            wanted = self._lacking(flag) if flag.kind == "group" else self._more(telling, after)
            return result("too_few", telling, wanted)
        return result("cleared", telling)

    def _moved(self, found: Reliance, cell: _Cell) -> bool:
        least = self._limits.large if cell.edit == "widened" else self._limits.reliance
        return found.value >= least and found.low > 0 and found.tried >= self._limits.cell

    def _edited(self, concepts: list[int]) -> list[_Cell]:
        cells = []
        for trial in self._evidence.trials[1:]:
            if trial.concepts == concepts:
                rows = np.array(trial.rows, int)
                old, new = (plain[rows] for plain in self._plain)
                teacher = [
                    _changed(answers, old, self._thresholds[0])
                    for answers in (trial.teacher, trial.teacher_control)
                ]
                student = [
                    _changed(said, new, self._thresholds[1])
                    for said in (trial.student, trial.student_control)
                ]
                for label in np.unique(self._labels[rows]).tolist():
                    members = self._labels[rows] == label
                    pairs = (
                        (by_edit[members], by_control[members]) for by_edit, by_control in (teacher, student)
                    )
                    cells.append(_Cell(trial.edit, label, *pairs))
        return cells

    def _real(self, against: list[int]) -> list[_Cell]:
        """A mistake on a counter-example is a changed decision, and the usual photos are the control."""
        rows = np.arange(len(self._labels))
        odd, challenge = np.isin(rows, against), np.isin(rows, self._evidence.challenge)
        cells = []
        for label in np.unique(self._labels[odd]).tolist():
            members = self._labels == label
            sides = members & odd, members & ~odd & ~challenge
            pairs = ((plain[sides[0]] != label, plain[sides[1]] != label) for plain in self._plain)
            cells.append(_Cell("natural", label, *pairs))
        return cells

    def _lacking(self, flag: Flag) -> list[Wanted]:
        return [replace(kind, count=self._limits.enough) for kind in flag.counter]

    def _more(self, cells: Sequence[_Cell], found: Reliance) -> list[Wanted]:
        """An interval narrows with the root of the number of photos."""
        limits, labels = self._limits, sorted({cell.label for cell in cells}) or range(self._evidence.classes)
        room = max(limits.reliance - found.value, limits.reliance / 3)
        more = found.tried * (((found.high - found.value) / room) ** 2 - 1) if found.tried else limits.enough
        return [Wanted(label, 10 * math.ceil(max(more, 1) / len(labels) / 10)) for label in labels]


def _changed(answers: Answers | None, plain: np.ndarray, threshold: float) -> np.ndarray:
    return np.zeros(len(plain), bool) if answers is None else answers.decide(threshold) != plain
