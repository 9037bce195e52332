"""The repair: CoRe as the paper has it, or by default concept swap with a light CoRe term."""

from dataclasses import dataclass, replace

import torch

from conceptloop.errors import Refusal
from conceptloop.progress import Progress, silent
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.importance import sensitivity
from conceptloop.repair import head, training
from conceptloop.repair.options import Options
from conceptloop.repair.task import Score, TrainingTask
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.passes import fast_passes
from conceptloop.thresholds import BUDGET, THRESHOLDS

# What the CoRe term is to weigh at the start, next to a cross-entropy of at most about 1.
_PENALTY = {"auto": 0.1, "core": 10.0}
_EVERY = 16  # the default repair takes the term on every n-th step, n times as heavily
_STEPS = {"auto": 420, "core": 140}
_MEASURED = 32  # pictures that λ is scaled on


@dataclass(frozen=True)
class Repaired:
    options: Options  # with the repair's own choices filled in
    score: Score  # on the validation pictures, of the weights that the student ends with
    kept_old: bool  # those are the teacher's, since no epoch did better


def repair(
    teacher: Classifier,
    student: Classifier,
    train: Dataset,
    val: Dataset,
    guidance: Guidance,
    options: Options,
    *,
    plan: Plan | None = None,
    resume: bytes | None = None,
    on_epoch: training.OnEpoch = training.ignore_epoch,
    progress: Progress = silent,
) -> Repaired:
    """Trains `student`, a copy of the teacher or a new model, in place."""
    if train.masks is None and guidance.region_ratings:
        raise Refusal("The training pictures have no masks, so the rated concepts cannot be found in them.")
    plan, head_only = plan or Plan.of(train, guidance), options.setting == "head"
    method = options.method if plan.edits or plan.conditions else "core"  # with no flag, CoRe is all there is
    auto, new = method == "auto", options.setting == "new"
    rate = head.LEARNING_RATE if head_only else training.LEARNING_RATE
    epochs, rate, strength = (
        _epochs(train, replace(options, method=method)),
        options.learning_rate or rate,
        options.strength,
    )
    if strength is None:
        flags = len(plan.marked if auto else guidance.flagged)
        size = _penalty_size(teacher, train) * max(1, flags) if guidance.region_ratings else 0.0
        strength = _PENALTY[method] / size if size else 0.0
    task = TrainingTask(
        student,
        train,
        val,
        flips=options.flips,
        plan=plan,
        swaps=auto,
        guidance=guidance,
        strength=strength,
        every=_EVERY if auto else 1,
        keeps_best=auto,
        holding=teacher if teacher.target is not None else None,
    )
    with fast_passes(teacher, train.size):
        if head_only:
            score = head.train_head(
                task,
                epochs=epochs,
                learning_rate=rate,
                seed=options.seed,
                on_epoch=on_epoch,
                progress=progress,
            )
        else:
            score = training.run_epochs(
                task,
                epochs=epochs,
                may_stop=auto and options.epochs is None,
                learning_rate=rate,
                seed=options.seed,
                resume=resume,
                on_epoch=on_epoch,
                progress=progress,
            )
        old = task.validate(teacher) if auto and not new else None
    used = replace(options, strength=strength, learning_rate=rate, epochs=epochs)
    # The old weights must win clearly. Without edits, validation may not show their fault at all.
    if old and old.merit - (BUDGET if plan.edits else THRESHOLDS.harm) > score.merit:
        student.load_state_dict(teacher.state_dict())
        return Repaired(used, old, kept_old=True)
    return Repaired(used, score, kept_old=False)


def pictures_trained(train: Dataset, options: Options) -> int:
    """At most, and roughly. A head is trained on features, which cost about one epoch."""
    epochs = 1 if options.setting == "head" else _epochs(train, options)
    return epochs * training.steps_per_epoch(train) * training.BATCH


def _epochs(train: Dataset, options: Options) -> int:
    if options.setting == "head":
        return options.epochs or head.EPOCHS
    return options.epochs or training.epochs_for(
        train, _STEPS[options.method] * (2 if options.setting == "new" else 1)
    )


def _penalty_size(teacher: Classifier, data: Dataset) -> float:
    """The teacher's CoRe term for one concept, if that were as sensitive as its pictures are overall.

    Measured inside the masks, it would make λ huge for a concept on which the teacher is saturated.
    """
    with fast_passes(teacher, data.size):
        squares = [
            sensitivity(teacher, batch.pictures)[0].square().mean((1, 2, 3))
            for _, batch in batches(data.sample(_MEASURED), teacher.device)
        ]
    return float(torch.cat(squares).sqrt().mean())
