"""From ratings to a verdict. The worker, the benchmarks and the Python API all come through here."""

from collections.abc import Callable
from dataclasses import dataclass

from conceptloop.check.checking import Checked, check
from conceptloop.progress import Progress, silent, stage
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.ias import ias
from conceptloop.reliance.importance import importance
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import repair
from conceptloop.repair.training import OnEpoch, ignore_epoch
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset

Steps = Callable[[str], Progress]  # gives the progress of the whole, while the named step is under way

_SCORED = 256  # pictures on which both models' importance is measured


@dataclass(frozen=True)
class Splits:
    """All with their masks."""

    train: Dataset
    val: Dataset
    test: Dataset


@dataclass(frozen=True)
class Assessment:
    checked: Checked
    importance_before: dict[int, float]
    importance_after: dict[int, float]
    ias_before: float
    ias_after: float


def retrain(
    teacher: Classifier,
    student: Classifier,
    splits: Splits,
    guidance: Guidance,
    options: Options,
    *,
    scored: Dataset | None = None,
    resume: bytes | None = None,
    on_epoch: OnEpoch = ignore_epoch,
    steps: Steps = lambda _: silent,
) -> tuple[Options, Assessment]:
    """Repairs `student` in place, checks it and scores its IAS. Also gives the options that were used."""
    used = repair(
        *(teacher, student, splits.train, splits.val, guidance, options),
        resume=resume,
        on_epoch=on_epoch,
        progress=stage(steps("Training"), 0, 0.87),
    )
    return used, assess(
        teacher, student, splits, guidance, scored=scored, steps=lambda name: stage(steps(name), 0.87, 1)
    )


def assess(
    teacher: Classifier,
    student: Classifier,
    splits: Splits,
    guidance: Guidance,
    *,
    scored: Dataset | None = None,
    steps: Steps = lambda _: silent,
) -> Assessment:
    """Importance is measured on a sample of `scored`, or else of the training pictures."""
    checking, measuring = steps("Checking the new model"), steps("Measuring importance")
    checked = check(teacher, student, splits.test, splits.train, guidance, stage(checking, 0, 0.7))
    sample = (scored or splits.train).sample(_SCORED)
    before = importance(teacher, sample, stage(measuring, 0.7, 0.85))
    after = importance(student, sample, stage(measuring, 0.85, 1))
    ratings = guidance.ratings
    return Assessment(checked, before, after, ias(before, ratings) or 0.0, ias(after, ratings) or 0.0)
