"""What the check of version 0.1 stored. Its figures are still shown, but nothing is judged by it any more."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from conceptloop.check.evidence import Answers
from conceptloop.reliance.estimate import Share

FormerEdit = Literal["untouched", "erased", "added", "control", "natural"]

REASONS = {
    "fixed": "Edits of the flagged concepts did not move the new model's accuracy.",
    "improved": "The flagged concepts swayed the model clearly less, but it was not cleared.",
    "not_fixed": "The flagged concepts, or what lies around them, still swayed the model.",
    "harmed": "The new model made more mistakes than the old one, beyond the accuracy budget.",
    "inconclusive": "The held-out photos or the edits allowed no verdict.",
}


@dataclass(frozen=True)
class FormerTrial:
    edit: FormerEdit
    values: list[int]
    teacher: Answers
    student: Answers


@dataclass(frozen=True)
class FormerGroup:
    label: int
    edit: FormerEdit
    concepts: list[int]
    teacher: Share
    student: Share


@dataclass(frozen=True)
class FormerEvidence:
    labels: list[int]
    trials: list[FormerTrial]  # each of all held-out pictures; the untouched ones first
    natural: list[int]  # rows

    def groups(self, threshold: float) -> Iterator[FormerGroup]:
        """The right decisions."""
        labels = np.array(self.labels)
        everyone = np.arange(len(labels))
        parts = [(trial, trial.edit, everyone) for trial in self.trials]
        if self.natural:
            parts.append((self.trials[0], "natural", everyone[self.natural]))
        for trial, edit, rows in parts:
            right = np.stack([trial.teacher.decide(), trial.student.decide(threshold)]) == labels
            for label in np.unique(labels[rows]).tolist():
                members = rows[labels[rows] == label]
                yield FormerGroup(label, edit, trial.values, *map(Share.of, right[:, members]))

    def changes(self, threshold: float) -> Iterator[FormerGroup]:
        """The decisions that each edit changed."""
        labels = np.array(self.labels)
        said = [np.stack([trial.teacher.decide(), trial.student.decide(threshold)]) for trial in self.trials]
        for trial, decided in zip(self.trials, said, strict=True):
            for label in np.unique(labels).tolist() if trial.edit in ("erased", "added") else ():
                changed = (decided != said[0])[:, labels == label]
                yield FormerGroup(label, trial.edit, trial.values, *map(Share.of, changed))
