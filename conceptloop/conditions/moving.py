"""The test of a probe, which the review, the check and the gate share."""

import numpy as np
import torch
from torch import Tensor

from conceptloop.conditions.condition import Condition
from conceptloop.conditions.probes import PROBES
from conceptloop.conditions.varying import seeded


@torch.no_grad()
def moved(
    condition: Condition, pictures: Tensor, labels: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """The pictures moved from their class's usual level to the one furthest from it, and the control.

    The control is processed alike, but stays at its class's level. Pictures that are not `movable` come back
    as they are, in both.
    """
    rows = np.flatnonzero(movable(condition, labels))
    edited, control = pictures.clone(), pictures.clone()
    if not len(rows) or condition.probe is None:
        return edited, control
    probe, device = PROBES[condition.probe], pictures.device
    source = _usual(condition, labels[rows]).to(device)
    target = _usual(condition, destinations(condition)[labels[rows]]).to(device)
    with seeded(int(rng.integers(2**31)), device):
        edited[rows] = probe.move(pictures[rows], source, target)
        control[rows] = probe.move(pictures[rows], source, source)
    return edited, control


def movable(condition: Condition, labels: np.ndarray) -> np.ndarray:
    """Whether an edit can move pictures of these classes: none sharpens a blurred one, or changes a site."""
    return destinations(condition)[labels] >= 0 if condition.probe else np.zeros(len(labels), bool)


def destinations(condition: Condition) -> np.ndarray:
    """For each class, the class whose level its pictures are moved to, or -1."""
    found = np.full(len(condition.usual), -1)
    if condition.probe is None:
        return found
    probe = PROBES[condition.probe]
    known = np.flatnonzero([bool(profile) for profile in condition.usual])
    source = _usual(condition, known)
    is_low = probe.levels(source)[:, condition.aspect].numpy() < np.mean(condition.cuts)
    other = np.where(is_low, condition.high, condition.low)
    found[known] = np.where(probe.reaches(source, _usual(condition, other)).numpy(), other, -1)
    return found


def _usual(condition: Condition, labels: np.ndarray) -> Tensor:
    return torch.tensor([condition.usual[label] for label in labels])
