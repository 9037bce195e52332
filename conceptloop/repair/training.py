"""The epoch loop that teachers and students share: schedule, best checkpoint, resuming and divergence."""

import io
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from conceptloop.errors import Refusal
from conceptloop.progress import Progress, silent
from conceptloop.repair.options import Epoch
from conceptloop.repair.stepper import Stepper
from conceptloop.repair.task import Score, TrainingTask
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, stream
from conceptloop.runtime.passes import fast_passes, pictures_that_fit, trainable

OnEpoch = Callable[[Epoch, bytes | None], None]  # the bytes, when there are any, are a checkpoint

BATCH = 16
LEARNING_RATE = 3e-4
_LONGEST_EPOCH = 8192  # pictures, so that a large set is checkpointed and validated as often as a small one
_WARM_UP = 0.05  # of the steps
_COOLING = 0.25  # of the epochs
_PATIENCE = 2  # epochs without a better score, after which the cooling begins
_GOOD = 0.9  # below this accuracy a pause is no reason to stop
_RETRIES = 2  # after a diverged epoch, each at a quarter of the learning rate
_SAVING = 0.05  # the most of the time that goes into checkpoints


@dataclass
class _State:
    """All that a resumed run needs besides weights and moments. Each epoch seeds its own randomness."""

    last: int  # the epoch that the run will end on
    epoch: int = 0
    retries: int = 0
    best_epoch: int = 0
    best_merit: float = -math.inf
    best_accuracy: float = 0.0
    best: dict[str, Tensor] = field(default_factory=dict)


def steps_per_epoch(data: Dataset) -> int:
    return math.ceil(min(len(data), _LONGEST_EPOCH) / BATCH)


def epochs_for(data: Dataset, steps: int) -> int:
    """The epochs that make about this many steps, within reason."""
    return min(30, max(4, round(steps / steps_per_epoch(data))))


def ignore_epoch(_epoch: Epoch, _checkpoint: bytes | None) -> None:
    pass


def train(
    model: Classifier,
    train: Dataset,
    val: Dataset,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    flips: bool = False,
    seed: int = 0,
    resume: bytes | None = None,
    on_epoch: OnEpoch = ignore_epoch,
    progress: Progress = silent,
) -> None:
    """Trains a teacher in place, on cross-entropy alone."""
    run_epochs(
        TrainingTask(model, train, val, flips=flips),
        epochs=epochs or epochs_for(train, 280),
        may_stop=epochs is None,
        learning_rate=learning_rate or LEARNING_RATE,
        seed=seed,
        resume=resume,
        on_epoch=on_epoch,
        progress=progress,
    )


def run_epochs(
    task: TrainingTask,
    *,
    epochs: int,
    may_stop: bool,
    learning_rate: float,
    seed: int,
    resume: bytes | None,
    on_epoch: OnEpoch,
    progress: Progress,
) -> Score:
    """Leaves the task's model with the weights of its best epoch, and gives their score.

    The learning rate rises, holds and cools to zero. With `may_stop`, the cooling begins as soon as the
    validation score stops rising, so an easy repair is short and still ends on settled weights.
    """
    model, steps, cooling = task.model, steps_per_epoch(task.data), math.ceil(_COOLING * epochs)
    devices = [model.device] if model.device.type == "cuda" else []
    with fast_passes(model, task.data.size), trainable(model) as parameters, torch.random.fork_rng(devices):
        capacity = pictures_that_fit(model, task.data.size)
        stepper = Stepper(model, parameters, task.prepare, task.weights, capacity, task.holding)
        state, save_after = _State(epochs), 0.0
        sound = _snapshot(model, stepper)
        if resume:
            saved = torch.load(io.BytesIO(resume), map_location=model.device, weights_only=True)
            state, sound = _State(**saved["state"]), saved["sound"]
            _restore(model, stepper, sound)
        while state.epoch < state.last:
            rng = np.random.default_rng([seed, state.epoch])
            torch.manual_seed(int(rng.integers(2**31)))
            task.begin_epoch()
            losses = torch.zeros(2, device=model.device)
            for step, batch in enumerate(
                stream(task.data, task.draw(steps, BATCH, rng), model.device), state.epoch * steps
            ):
                rise, fall = (step + 1) / (_WARM_UP * epochs * steps), (state.last - step / steps) / cooling
                rate = learning_rate * min(rise, 1, fall) / 4**state.retries
                losses += stepper(batch, rate, penalise=task.penalises(step))
                progress((step + 1) / (state.last * steps))
            score = task.validate()
            if not (losses.isfinite().all() and math.isfinite(score.merit)):
                state.retries += 1
                if state.retries > _RETRIES:
                    raise Refusal("Training diverged, also at lower learning rates. Try a lower rate or λ.")
                _restore(model, stepper, sound)
                continue
            state.epoch += 1
            sound = _snapshot(model, stepper)
            kept = score.merit >= state.best_merit or not task.keeps_best
            if kept:
                state.best_epoch, state.best = state.epoch, sound["weights"]
                state.best_accuracy, state.best_merit = score
            stalled = state.epoch - state.best_epoch >= _PATIENCE and state.best_accuracy >= _GOOD
            if (
                may_stop
                and state.epoch >= cooling
                and (stalled or math.isclose(score.accuracy, 1, abs_tol=1e-4))
            ):
                state.last = min(state.last, state.epoch + cooling)
            began = time.monotonic()
            checkpoint = _dump(state, sound) if began >= save_after and state.epoch < state.last else None
            loss, penalty = (losses / steps).tolist()
            on_epoch(Epoch(state.epoch, state.last, loss, penalty, *score, kept), checkpoint)
            if checkpoint:
                save_after = began + (time.monotonic() - began) / _SAVING
        model.load_state_dict(state.best)
    return Score(state.best_accuracy, state.best_merit)


def _snapshot(model: Classifier, stepper: Stepper) -> dict[str, Any]:
    moments = stepper.optimizer.state_dict()["state"]
    return {
        "weights": _copy(model.state_dict()),
        "moments": {key: _copy(moment) for key, moment in moments.items()},
    }


def _restore(model: Classifier, stepper: Stepper, snapshot: dict[str, Any]) -> None:
    model.load_state_dict(snapshot["weights"])
    stepper.restore({key: _copy(moment) for key, moment in snapshot["moments"].items()})


def _copy(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _dump(state: _State, snapshot: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"state": vars(state), "sound": snapshot}, buffer)
    return buffer.getvalue()
