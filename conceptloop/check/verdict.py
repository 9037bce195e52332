"""From the check's evidence to its verdict. Needs no torch, so a page can judge it at any threshold."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from conceptloop.reliance.estimate import Edit, Share
from conceptloop.thresholds import FEWEST

Verdict = Literal["fixed", "improved", "not_fixed", "harmed", "inconclusive"]

BUDGET = 0.03
_MOVE = 0.05  # the most that an edit may move a repaired model's accuracy
_GAP = 0.10  # the most that a group may lie under the teacher's accuracy on untouched pictures
_BROKEN = 0.25  # a control edit that costs this much says more about the edit than about the concept
_LEFTOVER = 0.3  # a wide hole may hide a real defect now and then, but not this often
_Z = 1.96
_SLACK = 1e-9


@dataclass(frozen=True)
class Answers:
    """One model's decisions and, with two classes, the chance that it gave the second."""

    classes: list[int]
    chances: list[float] | None

    def decide(self, threshold: float) -> np.ndarray:
        if self.chances is None or threshold == 0.5:
            return np.array(self.classes, int)
        return (np.array(self.chances) >= threshold).astype(int)


@dataclass(frozen=True)
class Trial:
    """All held-out pictures under one edit."""

    edit: Edit
    values: list[int]  # the mask values that were edited
    teacher: Answers
    student: Answers


@dataclass(frozen=True)
class Evidence:
    classes: int
    labels: list[int]
    trials: list[Trial]  # the untouched pictures first
    natural: list[int]  # rows
    # A large concept goes with the class so closely that the outline of an edit would give the class away.
    # Edits can then expose a model but not clear it: that takes natural counter-examples.
    entangled: bool = False
    leftover: float = 0.0  # the share of the student's decisions that hang on what lies around the masks


@dataclass(frozen=True)
class Group:
    """The right decisions on one class under one edit."""

    label: int
    edit: Edit
    values: list[int]
    teacher: Share
    student: Share


@dataclass(frozen=True)
class Change:
    """The decisions on one class that one edit changes."""

    label: int
    edit: Edit
    values: list[int]
    before: Share
    after: Share


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    groups: list[Group]
    headline: Change | None  # the edit that swayed the teacher most
    remaining: Change | None  # the edit that sways the student most
    worst_group: float | None  # the student's lowest accuracy, control edits aside


def judge(
    evidence: Evidence, *, budget: float | Sequence[float] = BUDGET, threshold: float = 0.5
) -> Judgement:
    """`budget` is one for all classes or one each. `threshold` applies to the student alone."""
    if not evidence.labels:
        return Judgement("inconclusive", "There are no held-out images to test on.", [], None, None, None)
    labels = np.array(evidence.labels, int)
    decided = [(t, t.teacher.decide(0.5), t.student.decide(threshold)) for t in evidence.trials]
    groups, changes = [], []
    for label in np.unique(labels).tolist():
        own = labels == label
        _, teacher_plain, student_plain = decided[0]
        for trial, teacher, student in decided:
            right = Share.of(teacher[own] == label), Share.of(student[own] == label)
            groups.append(Group(label, trial.edit, trial.values, *right))
            if trial.edit in ("erased", "added"):
                moved = Share.of((teacher != teacher_plain)[own]), Share.of((student != student_plain)[own])
                changes.append(Change(label, trial.edit, trial.values, *moved))
        if rows := [row for row in evidence.natural if own[row]]:
            right = Share.of(teacher_plain[rows] == label), Share.of(student_plain[rows] == label)
            groups.append(Group(label, "natural", [], *right))
    headline = max(changes, key=lambda change: (change.before.value, change.edit == "added"), default=None)
    remaining = max(changes, key=lambda change: change.after.value, default=None)
    harmed = any(_harms(labels, decided, np.resize(budget, evidence.classes)))
    verdict, reason = _decide(evidence, groups, headline, remaining, harmed)
    worst = min((group.student.value for group in groups if _counts(group)), default=None)
    return Judgement(verdict, reason, groups, headline, remaining, worst)


def _decide(
    evidence: Evidence, groups: list[Group], headline: Change | None, remaining: Change | None, harmed: bool
) -> tuple[Verdict, str]:
    plain = {group.label: group for group in groups if group.edit == "untouched"}
    few = len(plain) < evidence.classes or min(group.student.total for group in plain.values()) < FEWEST
    # However few the pictures, a student that most edits still sway has not been repaired.
    if few and not (remaining and remaining.after.low > 0.5):
        return "inconclusive", f"There are too few held-out images to tell. Each class needs {FEWEST}."
    controls = [group for group in groups if group.edit == "control"]
    if any(plain[group.label].student.value - group.student.value > _BROKEN for group in controls):
        return "inconclusive", "Even a harmless edit upsets the new model, so the edits prove nothing."
    if harmed:
        return "harmed", "The new model makes more mistakes than the old one, beyond the accuracy budget."
    if headline is None or remaining is None:
        return "inconclusive", "No concept in the images was flagged, so there was nothing to test."
    edited = [group for group in groups if group.edit in ("erased", "added")]
    steady = all(abs(g.student.value - plain[g.label].student.value) <= _MOVE + _SLACK for g in edited)
    accurate = all(
        g.student.value >= plain[g.label].teacher.value - _GAP - _SLACK for g in groups if _counts(g)
    )
    less = remaining.after.high < headline.before.low
    if evidence.leftover > _LEFTOVER:
        return "not_fixed", (
            "The model now relies on what lies right around the flagged concepts, so their masks probably "
            "miss a part. Flag the concept next to them too, or point at the whole thing."
        )
    if steady and accurate and evidence.entangled and len(evidence.natural) < FEWEST:
        return "improved" if less else "inconclusive", (
            "The model passes the edits, but edits cannot prove that so large a concept is gone. "
            f"Add at least {FEWEST} held-out photos in which it goes with the other class."
        )
    if steady and accurate:
        return "fixed", "The flagged concepts no longer sway the model, and it is accurate without them."
    if less:
        if steady:
            return (
                "improved",
                "The model lets go of the flagged concepts, but is not accurate enough without them.",
            )
        return "improved", "The flagged concepts sway the model clearly less, but they still do."
    return "not_fixed", "The flagged concepts sway the model about as much as before."


def _counts(group: Group) -> bool:
    """A handful of natural counter-examples decides nothing, unless they fail beyond doubt."""
    if group.edit == "natural":
        return group.student.total >= FEWEST or group.student.high < 1 - _GAP
    return group.edit != "control"


def _harms(
    labels: np.ndarray, decided: list[tuple[Trial, np.ndarray, np.ndarray]], budgets: np.ndarray
) -> Iterator[bool]:
    """Overall and per class, on pictures with and without the concepts in equal parts.

    A loss counts if it is over the budget and more than chance: one picture in twenty is five points.
    """

    def lost(edit: Edit) -> np.ndarray:
        trials = [own for own in decided if own[0].edit == edit] or decided[:1]
        return np.mean([(old == labels) * 1.0 - (new == labels) for _, old, new in trials], 0)

    loss, by_editing = (lost("erased") + lost("added")) / 2, lost("control") - lost("untouched")
    for label in np.unique(labels):  # what any edit costs the student is not the concept's doing
        loss[labels == label] -= max(0, by_editing[labels == label].mean())
    parts = [(loss[labels == label], budgets[label]) for label in np.unique(labels)]
    for own, budget in [(loss, budgets.mean()), *parts]:
        yield len(own) > 1 and own.mean() > max(budget + _SLACK, _Z * own.std(ddof=1) / math.sqrt(len(own)))
