"""The repair: CoRe as the paper has it, or by default concept swap with a light CoRe term."""

from dataclasses import replace

import torch

from conceptloop.progress import Progress, silent
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.artefacts import Plan
from conceptloop.reliance.importance import sensitivity
from conceptloop.reliance.trials import sway
from conceptloop.repair import head, training
from conceptloop.repair.options import Options
from conceptloop.repair.task import TrainingTask
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.passes import fast_passes

# What the CoRe term is to weigh at the start, next to a cross-entropy of at most about 1.
_PENALTY = {"auto": 0.1, "core": 10.0}
_EVERY = 16  # the default repair takes the term on every n-th step, n times as heavily
_STEPS = {"auto": 420, "core": 140}
_MEASURED = 32  # pictures that λ is scaled on
_TRIED = 64  # pictures that the teacher's reliance is tried on
_UNSWAYED = 0.05  # of its decisions
_UNSWAYED_BY_WIDE = 0.4  # another picture's backdrop unsettles a sound model too
_GENTLY = 5  # divides the learning rate


def repair(
    teacher: Classifier,
    student: Classifier,
    train: Dataset,
    val: Dataset,
    guidance: Guidance,
    options: Options,
    *,
    resume: bytes | None = None,
    on_epoch: training.OnEpoch = training.ignore_epoch,
    progress: Progress = silent,
) -> Options:
    """Trains `student`, a copy of the teacher or a new model, in place. Gives the options that it used."""
    plan, head_only = Plan.of(train, guidance), options.setting == "head"
    method = options.method if plan.artefacts else "core"  # with nothing to swap, CoRe is all there is
    auto, new = method == "auto", options.setting == "new"
    # Where the teacher hardly reacts to the concepts, a full repair could only cost accuracy.
    gentle = auto and not new and _is_unswayed(teacher, train, plan)
    epochs = head.EPOCHS if head_only else training.epochs_for(train, _STEPS[method] * (2 if new else 1))
    rate = (head.LEARNING_RATE if head_only else training.LEARNING_RATE) / (_GENTLY if gentle else 1)
    epochs, rate, strength = options.epochs or epochs, options.learning_rate or rate, options.strength
    if strength is None:
        size = _penalty_size(teacher, train, guidance)
        strength = _PENALTY[method] / size if size else 0.0
    task = TrainingTask(
        student,
        train,
        val,
        flips=options.flips,
        plan=plan,
        gentle=gentle,
        swaps=auto,
        guidance=guidance,
        strength=strength,
        every=_EVERY if auto else 1,
        keeps_best=auto,
    )
    if head_only:
        head.train_head(
            task, epochs=epochs, learning_rate=rate, seed=options.seed, on_epoch=on_epoch, progress=progress
        )
    else:
        training.run_epochs(
            task,
            epochs=epochs,
            may_stop=auto and options.epochs is None,
            learning_rate=rate,
            seed=options.seed,
            resume=resume,
            on_epoch=on_epoch,
            progress=progress,
        )
    return replace(options, strength=strength, learning_rate=rate, epochs=epochs)


def _is_unswayed(teacher: Classifier, data: Dataset, plan: Plan) -> bool:
    # A spot that all classes have can tell them apart only by its look, so it is exchanged like a region.
    tried = [
        replace(own, kind="region") if own.even and own.kind == "spot" else own for own in plan.artefacts
    ]
    plan, least = replace(plan, artefacts=tried), _UNSWAYED
    if all(artefact.kind != "spot" for artefact in plan.artefacts):
        # One class's backdrop is taken from that class's pictures, and given to about as many others.
        least = _UNSWAYED_BY_WIDE * min(1, 2 / len(set(data.labels)))
    return sway(teacher, data.sample(_TRIED), data, plan) < least


def _penalty_size(teacher: Classifier, data: Dataset, guidance: Guidance) -> float:
    """The teacher's CoRe term if each penalised concept were as sensitive as its pictures are overall.

    Measured inside the masks, it would make λ huge for a concept on which the teacher is saturated.
    """
    with fast_passes(teacher, data.size):
        squares = [
            sensitivity(teacher, batch.pictures)[0].square().mean((1, 2, 3))
            for _, batch in batches(data.sample(_MEASURED), teacher.device)
        ]
    return float(torch.cat(squares).sqrt().mean()) * max(1, len(guidance.flagged))
