"""From the check's evidence to its verdict. Needs no torch, so a page can judge it at any threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from conceptloop.check.evidence import Edit, Evidence, Flag, Output
from conceptloop.check.status import FlagResult, Statuses
from conceptloop.concepts.findings import Effect
from conceptloop.reliance.estimate import Share, difference
from conceptloop.thresholds import BUDGET, THRESHOLDS, Thresholds

Verdict = Literal["fixed", "improved", "not_fixed", "harmed", "inconclusive", "nothing_to_fix"]

_SLACK = 1e-9


@dataclass(frozen=True)
class Group:
    """The right decisions on one class: under one edit, or among the photos with one value of a column."""

    label: int
    edit: Edit
    concepts: list[int]
    teacher: Share
    student: Share
    column: str | None = None
    cell: str | None = None


@dataclass(frozen=True)
class Loss:
    """The right decisions on untouched photos of one class, or on the yes (1) or no (0) of another output."""

    label: int
    teacher: Share
    student: Share
    harmed: bool
    output: int | None = None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    flags: list[FlagResult] = field(default_factory=list)
    together: FlagResult | None = None
    groups: list[Group] = field(default_factory=list)
    by_column: list[Group] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    weak: list[Group] = field(default_factory=list)  # the groups on which the student is not accurate enough
    unapproved: dict[int, Effect] = field(default_factory=dict)  # what it now decides by; the largest first
    worst_group: float | None = None  # the student's lowest accuracy

    @property
    def passes(self) -> bool:
        """For the gate: it ignores every flag, is unharmed, and gets the challenge photos right."""
        challenged = any(group.edit == "challenge" for group in self.weak)
        return self.verdict in ("fixed", "nothing_to_fix") and not challenged


def missing_held_out(counts: Sequence[int]) -> list[int]:
    """For each class's number of test photos, how many more a verdict can need."""
    return [max(0, THRESHOLDS.enough - count) for count in counts]


def judge(
    evidence: Evidence,
    *,
    budget: float | Sequence[float] = BUDGET,
    threshold: float = 0.5,
    teacher_threshold: float = 0.5,
) -> Judgement:
    """`budget` is one for all classes or one each. With two classes, `threshold` is the student's."""
    if not evidence.labels:
        return Judgement("inconclusive", "There are no held-out photos to test on.")
    limits, budgets = evidence.thresholds, np.resize(budget, evidence.classes)
    thresholds = teacher_threshold, threshold
    decisions = _Decisions(evidence, thresholds)
    groups = list(decisions.groups())
    counted = [group for group in groups if _counts(group, limits)]
    plain = {group.label: group for group in groups if group.edit == "untouched"}

    def is_weak(group: Group) -> bool:
        usual = plain[group.label].teacher.value if group.label in plain and group.edit != "challenge" else 1
        floor = (
            limits.accurate
            if group.edit == "challenge"
            else min(limits.accurate, usual - budgets[group.label])
        )
        return group.student.value < floor - _SLACK

    flags, together = _statuses(evidence, thresholds)
    edited = [flag.edited for flag in (*flags, together) if flag and flag.status != "unused"]
    large = [item for item in evidence.effects.items() if item[1].value >= limits.large]
    found = Judgement(
        *("inconclusive", "", flags, together, groups, list(decisions.by_column())),
        losses=[
            *decisions.losses(budgets, limits),
            *(loss for output in evidence.outputs for loss in _output_losses(output, budgets.mean())),
        ],
        # What an edit of something unused costs both models says nothing of the repair.
        weak=[
            g
            for g in counted
            if is_weak(g) and (g.edit in ("untouched", "natural", "challenge") or g.concepts in edited)
        ],
        unapproved=dict(
            sorted(
                (item for item in large if item[0] not in evidence.approved), key=lambda item: -item[1].value
            )
        ),
        worst_group=min((group.student.value for group in counted), default=None),
    )
    few = len(plain) < evidence.classes or min(g.student.total for g in plain.values()) < limits.fewest
    verdict, reason = _decide(found, few=few)
    if evidence.kept_old and verdict != "nothing_to_fix":
        reason = f"No retrained model did better on the validation photos, so the old one was kept. {reason}"
    return replace(found, verdict=verdict, reason=reason)


def _decide(found: Judgement, *, few: bool) -> tuple[Verdict, str]:
    """The first that applies. docs/results.md has the same rows."""
    flags = [*found.flags, *([found.together] if found.together else [])]
    statuses, lessened = {flag.status for flag in flags}, any(flag.lessened for flag in flags)
    if any(loss.harmed for loss in found.losses):
        return "harmed", "The new model makes clearly more mistakes on untouched photos than the old one."
    if not flags:
        return "inconclusive", "No concept was flagged, so there was nothing to test."
    if "remains" in statuses:
        if lessened and not any(flag.why == "leftover" for flag in flags):
            return "improved", "The model relies on what was flagged clearly less, but it still does."
        return "not_fixed", "The model still relies on what was flagged."
    if few:
        return "inconclusive", "There are too few held-out photos to tell."
    if statuses == {"unused"}:
        return "nothing_to_fix", "The old model did not rely on anything that was flagged."
    if "untested" in statuses:
        if lessened:
            return (
                "improved",
                "The model relies on what was flagged clearly less, but not all could be tested.",
            )
        return "inconclusive", "The check could not test what was flagged."
    if any(group.edit == "challenge" for group in found.weak):
        return "improved", "The model lets go of what was flagged, but fails on your challenge photos."
    if found.weak:
        return "improved", "The model lets go of what was flagged, but is not accurate enough without it."
    return "fixed", "The model no longer relies on what was flagged, and is accurate without it."


def _statuses(
    evidence: Evidence, thresholds: tuple[float, float]
) -> tuple[list[FlagResult], FlagResult | None]:
    statuses = Statuses(evidence, thresholds)
    flags = [statuses.of(flag) for flag in evidence.flags]
    if not evidence.together:
        return flags, None
    parts = [flag for flag in evidence.flags if flag.concept in evidence.together]
    # Surroundings make the whole need real photos only if they, and not a mark, can be what moves the model.
    used = {flag.kind for flag in flags if flag.status != "unused"} or {flag.kind for flag in parts}
    around = [flag for flag in parts if flag.needs_real and flag.kind in used]
    together = statuses.of(
        Flag(
            *(0, "surroundings" if around else "mark", evidence.together),
            needs_real=any(flag.needs_real for flag in around),
            against=sorted({row for flag in around for row in flag.against}),
            counter=list(dict.fromkeys(kind for flag in around for kind in flag.counter)),
        )
    )
    if all(flag.status == "unused" for flag in flags if flag.concept in evidence.together):
        # The model may rely on the whole although it can spare any one part.
        flags = [
            replace(together, concept=flag.concept, kind=flag.kind)
            if flag.concept in evidence.together and together.status != "unused"
            else flag
            for flag in flags
        ]
    return flags, together


def _counts(group: Group, limits: Thresholds) -> bool:
    """A handful of photos that were not chosen by the user decides nothing, unless they fail beyond doubt."""
    if group.edit == "widened":
        return False
    chosen = group.edit in ("untouched", "challenge")
    fails = group.student.total >= limits.cell and group.student.high < limits.accurate
    return chosen or fails or group.student.total >= limits.fewest


class _Decisions:
    def __init__(self, evidence: Evidence, thresholds: tuple[float, float]) -> None:
        self._evidence, self._labels = evidence, np.array(evidence.labels, int)
        everyone = np.arange(len(self._labels))
        self._test = np.setdiff1d(everyone, evidence.challenge)
        self._trials = []  # with their rows, and on which of those the teacher and the student are right
        for trial in evidence.trials:
            rows = everyone if trial.rows is None else np.array(trial.rows, int)
            decided = np.stack([trial.teacher.decide(thresholds[0]), trial.student.decide(thresholds[1])])
            self._trials.append((trial, rows, decided == self._labels[rows]))
        self._plain = self._trials[0][2]

    def groups(self) -> Iterator[Group]:
        evidence = self._evidence
        yield from self._untouched("untouched", [], self._test)
        yield from self._untouched("challenge", [], evidence.challenge)
        for concepts, against in {tuple(flag.edited): flag.against for flag in evidence.flags}.items():
            yield from self._untouched("natural", list(concepts), against)
        for trial, rows, right in self._trials[1:]:
            yield from self._by_class(trial.edit, trial.concepts, rows, right)

    def by_column(self) -> Iterator[Group]:
        for column, cells in self._evidence.columns.items():
            values = np.array(cells)[self._test]
            for cell in sorted(set(values.tolist()) - {""}):
                for group in self._untouched("untouched", [], self._test[values == cell]):
                    yield replace(group, column=column, cell=cell)

    def losses(self, budgets: np.ndarray, limits: Thresholds) -> Iterator[Loss]:
        """A loss within `harm` counts if it is over the budget, and no larger gain stands against it."""
        for label in np.unique(self._labels[self._test]).tolist():
            old, new = self._plain[:, self._test[self._labels[self._test] == label]]
            lost, low, _ = difference(old, new)
            edited = [
                right[:, self._labels[rows] == label]
                for trial, rows, right in self._trials[1:]
                if trial.edit != "widened" and label in self._labels[rows]
            ]
            real = [flag.against for flag in self._evidence.flags]
            edited += [
                self._plain[:, rows][:, self._labels[rows] == label]
                for rows in real
                if label in self._labels[rows]
            ]
            gained = max((float(right[1].mean() - right[0].mean()) for right in edited), default=0.0)
            beyond = max(limits.harm, budgets[label]) if gained > lost else budgets[label]
            yield Loss(label, Share.of(old), Share.of(new), bool(lost > beyond + _SLACK and low > 0))

    def _untouched(
        self, edit: Edit, concepts: list[int], rows: Sequence[int] | np.ndarray
    ) -> Iterator[Group]:
        rows = np.array(rows, int)
        return self._by_class(edit, concepts, rows, self._plain[:, rows])

    def _by_class(
        self, edit: Edit, concepts: list[int], rows: np.ndarray, right: np.ndarray
    ) -> Iterator[Group]:
        for label in np.unique(self._labels[rows]).tolist():
            teacher, student = right[:, self._labels[rows] == label]
            yield Group(label, edit, concepts, Share.of(teacher), Share.of(student))


def _output_losses(output: Output, budget: float) -> Iterator[Loss]:
    """Its yes and its no apart: a finding is rare, and a model that never reports it would look accurate."""
    truth = np.array(output.truth)
    for side in np.unique(truth).tolist():
        old, new = (np.array(said)[truth == side] == side for said in (output.teacher, output.student))
        lost, low, _ = difference(old, new)
        yield Loss(side, Share.of(old), Share.of(new), bool(lost > budget + _SLACK and low > 0), output.index)
