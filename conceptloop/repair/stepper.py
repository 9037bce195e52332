"""One optimiser step: within the device's memory and, on a GPU, replayed from a CUDA graph."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.errors import Refusal
from conceptloop.repair.penalty import core_term
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, chunks

_WARM_UP = 2  # plain steps before a graph is recorded, in which cuDNN and the optimiser set themselves up
_SMOOTHING = 0.05
_DECAY = 0.01
_CLIP = 1.0
_CORE_MEMORY = 2.5  # a CoRe step's activations, next to a plain step's
_FEWEST = {False: 8, True: 4}  # pictures in a pass, without and with CoRe, that batch norm can still work on


class Stepper:
    """A step is hundreds of short kernels, and a GPU runs them faster than Python can launch them."""

    def __init__(
        self,
        model: Classifier,
        parameters: list[Tensor],
        prepare: Callable[[Batch], Batch],
        weights: Tensor,
        capacity: float = math.inf,
        holding: Classifier | None = None,
    ) -> None:
        self._model, self._parameters, self._prepare, self._weights = model, parameters, prepare, weights
        self._holding = holding
        self._recording = model.device.type == "cuda"
        self._rate = torch.zeros((), device=model.device)
        self.optimizer = torch.optim.AdamW(
            parameters, self._rate, weight_decay=_DECAY, fused=True, capturable=self._recording
        )
        self._parts, self._capacity = 1, capacity
        self._taken: Counter[bool] = Counter()
        self._graphs: dict[bool, tuple[torch.cuda.CUDAGraph, Batch, Tensor]] = {}

    @property
    def recorded(self) -> bool:
        return bool(self._graphs)

    def restore(self, state: dict) -> None:
        """Takes the moments of a saved optimiser, which may have run on another kind of device."""
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict({"state": state, "param_groups": groups})
        self.optimizer.param_groups[0]["lr"] = self._rate
        self._graphs.clear()
        self._taken.clear()

    def __call__(self, batch: Batch, rate: float, *, penalise: bool) -> Tensor:
        """Takes the step, and gives its cross-entropy and its CoRe term."""
        self._rate.fill_(rate)
        self._taken[penalise] += 1
        if self._recording and self._taken[penalise] > _WARM_UP and penalise not in self._graphs:
            self._record(batch, penalise)
        if penalise in self._graphs:
            graph, inputs, losses = self._graphs[penalise]
            for held, new in zip(inputs, batch, strict=True):
                held.copy_(new)
            graph.replay()
            return losses
        if self._recording and self._taken[penalise] == _WARM_UP:
            try:
                with _never_waiting():
                    return self._step(batch, penalise)
            except RuntimeError:
                # A user's module may read values back. Recording that would fail and leave CUDA unusable.
                self._recording = False
        while True:
            try:
                return self._step(batch, penalise)
            except torch.OutOfMemoryError as error:
                self._parts *= 2
                if 2 * self._parts > len(batch.labels):
                    raise Refusal("The device has too little memory to train this model.") from error

    def _record(self, batch: Batch, penalise: bool) -> None:
        graph, inputs = torch.cuda.CUDAGraph(), Batch(*(tensor.clone() for tensor in batch))
        try:
            # Thread-local, because the reading thread pins the next batch meanwhile.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                losses = self._step(inputs, penalise)
        except torch.OutOfMemoryError:
            self._recording = False  # a graph needs memory of its own
        else:
            self._graphs[penalise] = graph, inputs, losses

    def _step(self, batch: Batch, penalise: bool) -> Tensor:
        self.optimizer.zero_grad()
        with torch.no_grad():
            batch = self._prepare(batch)
        count = len(batch.labels)
        total = batch.pictures.new_zeros(2)
        size = count // self._parts
        while size > max(_FEWEST[penalise], self._capacity / (_CORE_MEMORY if penalise else 1)):
            size //= 2
        for rows in chunks(count, max(2, size)):
            part = batch.part(slice(rows[0], rows[-1] + 1))
            if penalise:
                penalty, outputs = core_term(self._model, part.pictures, part.masks, self._weights)
            else:
                penalty, outputs = total.new_zeros(()), self._model.outputs(part.pictures)
            logits = self._model.logits_of(outputs)
            entropy = functional.cross_entropy(logits, part.labels, label_smoothing=_SMOOTHING)
            if self._holding is not None:
                entropy = entropy + _drift(outputs, self._holding, part.pictures)
            losses = torch.stack([entropy, penalty]) * (len(rows) / count)
            losses.sum().backward(inputs=self._parameters)
            total += losses.detach()
        torch.nn.utils.clip_grad_norm_(self._parameters, _CLIP, foreach=True)
        self.optimizer.step()
        return total


def _drift(outputs: Tensor, teacher: Classifier, pictures: Tensor) -> Tensor:
    """How far the outputs other than the target have moved from the teacher's, on the same pictures.

    In chances, not logits: how sure the teacher is of a clear case depends on the flagged concepts too.
    """
    with torch.no_grad():
        held = teacher.outputs(pictures).sigmoid()
    others = torch.arange(held.shape[1], device=held.device).ne(teacher.target or 0)
    drift = functional.binary_cross_entropy_with_logits(outputs, held, reduction="none")
    return (drift * others).sum(1).mean() / others.sum()


@contextmanager
def _never_waiting() -> Iterator[None]:
    """Raises at an operation that makes Python wait for the GPU."""
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls this a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
