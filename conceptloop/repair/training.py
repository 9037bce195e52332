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
from conceptloop.repair.average import Average
from conceptloop.repair.options import Epoch
from conceptloop.repair.stepper import Stepper
from conceptloop.repair.task import Score, TrainingTask
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, stream
from conceptloop.runtime.passes import fast_passes, pictures_that_fit, trainable
from conceptloop.thresholds import THRESHOLDS

OnEpoch = Callable[[Epoch, bytes | None], None]  # the bytes, when there are any, are a checkpoint

BATCH = 16
LEARNING_RATE = 3e-4
_LONGEST_EPOCH = 8192  # pictures, so that a large set is checkpointed and validated as often as a small one
_WARM_UP = 0.05  # of the steps
_COOLING = 0.25  # of the epochs
_PATIENCE = 2  # epochs without a better score, after which the cooling begins
_SLACK = 0.03  # of merit: a photo or two of a small split must not throw away further training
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
    kept_merit: float = 0.0
    best: dict[str, Tensor] = field(default_factory=dict)

    def note(self, score: Score, weights: dict[str, Tensor], *, always: bool, slack: float) -> bool:
        """Whether these are now the weights to keep. A later epoch may lie `slack` under the best."""
        if score.merit >= self.best_merit:
            self.best_epoch, self.best_merit = self.epoch, score.merit
        kept = always or score.merit >= self.best_merit - slack
        if kept:
            self.best, self.best_accuracy, self.kept_merit = weights, *score
        return kept

    def is_done(self, score: Score) -> bool:
        stalled = self.epoch - self.best_epoch >= _PATIENCE and self.best_accuracy >= THRESHOLDS.accurate
        return stalled or math.isclose(score.accuracy, 1, abs_tol=1e-4)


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
    validation score stops rising, so an easy task is short and still ends on settled weights. A task that
    `averages` has settled weights at any time, and then cools for one epoch only.
    """
    model, steps, least = task.model, steps_per_epoch(task.data), math.ceil(_COOLING * epochs)
    brief = 1 if task.averages else least
    devices = [model.device] if model.device.type == "cuda" else []
    with fast_passes(model, task.data.size), trainable(model) as parameters, torch.random.fork_rng(devices):
        capacity = pictures_that_fit(model, task.data.size)
        stepper = Stepper(model, parameters, task.prepare, task.weights, capacity, task.holding)
        state, save_after, average = _State(epochs), 0.0, Average(model, enabled=task.averages)
        sound = _snapshot(model, stepper, average)
        if resume:
            saved = torch.load(io.BytesIO(resume), map_location=model.device, weights_only=True)
            state, sound = _State(**saved["state"]), saved["sound"]
            _restore(model, stepper, average, sound)
        while state.epoch < state.last:
            rng = np.random.default_rng([seed, state.epoch])
            torch.manual_seed(int(rng.integers(2**31)))
            task.begin_epoch()
            cooling = brief if state.last < epochs else least
            losses = torch.zeros(2, device=model.device)
            drawn = stream(task.data, task.draw(steps, BATCH, rng), model.device)
            for step, batch in enumerate(drawn, state.epoch * steps):
                rise, fall = (step + 1) / (_WARM_UP * epochs * steps), (state.last - step / steps) / cooling
                rate = learning_rate * min(rise, 1, fall) / 4**state.retries
                losses += stepper(batch, rate, penalise=task.penalises(step))
                average.update(step)
                progress((step + 1) / (state.last * steps))
            score, weights = _validated(task, average)
            if not (losses.isfinite().all() and math.isfinite(score.merit)):
                state.retries += 1
                if state.retries > _RETRIES:
                    raise Refusal("Training diverged, also at lower learning rates. Try a lower rate or λ.")
                _restore(model, stepper, average, sound)
                continue
            state.epoch += 1
            sound = _snapshot(model, stepper, average)
            kept = state.note(score, weights, always=not task.keeps_best, slack=_SLACK * task.averages)
            if may_stop and state.epoch >= least and state.is_done(score):
                state.last = min(state.last, state.epoch + brief)
            began = time.monotonic()
            checkpoint = _dump(state, sound) if began >= save_after and state.epoch < state.last else None
            loss, penalty = (losses / steps).tolist()
            on_epoch(Epoch(state.epoch, state.last, loss, penalty, *score, kept), checkpoint)
            if checkpoint:
                save_after = began + (time.monotonic() - began) / _SAVING
        model.load_state_dict(state.best)
    return Score(state.best_accuracy, state.kept_merit)


def _validated(task: TrainingTask, average: Average) -> tuple[Score, dict[str, Tensor]]:
    """The average or, if it fails, the weights themselves: at a high rate they differ too much to mix."""
    with average.applied():
        found = [(task.validate(), _copy(task.model.state_dict()))]
    if task.averages and found[0][0].accuracy < THRESHOLDS.most:
        found.append((task.validate(), _copy(task.model.state_dict())))
    return max(found, key=lambda candidate: candidate[0].merit)


def _snapshot(model: Classifier, stepper: Stepper, average: Average) -> dict[str, Any]:
    moments = stepper.optimizer.state_dict()["state"]
    return {
        "weights": _copy(model.state_dict()),
        "moments": {key: _copy(moment) for key, moment in moments.items()},
        "average": [tensor.clone() for tensor in average.tensors],
    }


def _restore(model: Classifier, stepper: Stepper, average: Average, snapshot: dict[str, Any]) -> None:
    model.load_state_dict(snapshot["weights"])
    stepper.restore({key: _copy(moment) for key, moment in snapshot["moments"].items()})
    average.restore(snapshot.get("average"))  # a checkpoint of version 0.1 has none


def _copy(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _dump(state: _State, snapshot: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"state": vars(state), "sound": snapshot}, buffer)
    return buffer.getvalue()
