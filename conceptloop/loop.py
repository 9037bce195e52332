"""From ratings to a verdict. The worker, the benchmarks and the Python API all come through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from conceptloop.check.checking import PICTURES, Checked, check
from conceptloop.check.splits import Splits
from conceptloop.progress import Progress, silent, stage
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.ias import ias
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.importance import importance
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import Repaired, pictures_trained, repair
from conceptloop.repair.training import OnEpoch, ignore_epoch
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset

Steps = Callable[[str], Progress]  # gives the progress of the whole, while the named step is under way

_SCORED = 256  # pictures on which both models' importance is measured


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
) -> tuple[Repaired, Assessment]:
    """Repairs `student` in place, checks it and scores its IAS."""
    plan = Plan.of(splits.train, guidance)
    # In forward passes. The check's are in full precision, on both models, and with a control.
    training = 3 * pictures_trained(splits.train, options)
    checking = 4 * min(len(splits.test), PICTURES) * (1 + min(len(guidance.flagged), 3)) + 8 * _SCORED
    share = training / (training + checking)
    repaired = repair(
        *(teacher, student, splits.train, splits.val, guidance, options),
        plan=plan,
        resume=resume,
        on_epoch=on_epoch,
        progress=stage(steps("Training"), 0, share),
    )
    found = assess(
        *(teacher, student, splits, guidance),
        plan=plan,
        scored=scored,
        steps=lambda name: stage(steps(name), share, 1),
    )
    evidence = replace(found.checked.evidence, kept_old=repaired.kept_old)
    return repaired, replace(found, checked=replace(found.checked, evidence=evidence))


def assess(
    teacher: Classifier,
    student: Classifier,
    splits: Splits,
    guidance: Guidance,
    *,
    plan: Plan | None = None,
    scored: Dataset | None = None,
    steps: Steps = lambda _: silent,
) -> Assessment:
    """The check and IAS. Importance is measured on a sample of `scored`, or else of the training pictures."""
    checking, measuring = stage(steps("Checking the new model"), 0, 0.7), steps("Measuring importance")
    checked = check(teacher, student, splits, guidance, plan=plan, progress=checking)
    sample, ratings = (scored or splits.train).sample(_SCORED), guidance.region_ratings
    before = importance(teacher, sample, stage(measuring, 0.7, 0.85))
    after = importance(student, sample, stage(measuring, 0.85, 1))
    return Assessment(checked, before, after, ias(before, ratings) or 0.0, ias(after, ratings) or 0.0)
