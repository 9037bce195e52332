"""A running average of a model's weights, which is what a repair validates and keeps.

At the learning rate that a repair needs, the weights jump about: a class's accuracy moves by tens of points
from one epoch to the next. Their average does not, and it does better on photos unlike the training set.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_EVERY = 2  # steps
_HORIZON = 0.25  # of the steps so far


class Average:
    def __init__(self, model: nn.Module, *, enabled: bool = True) -> None:
        tensors = model.state_dict().values() if enabled else ()
        self._live = [tensor for tensor in tensors if tensor.is_floating_point()]
        self.tensors: list[Tensor] = [tensor.clone() for tensor in self._live]

    def update(self, step: int) -> None:
        if self._live and step % _EVERY == _EVERY - 1:
            torch._foreach_lerp_(self.tensors, self._live, min(1, _EVERY / (_HORIZON * (step + 1))))

    def restore(self, tensors: list[Tensor] | None) -> None:
        _copy(self.tensors, tensors or self._live)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Meanwhile the model has the average. Its tensors stay where they are, as a CUDA graph needs."""
        held = [tensor.clone() for tensor in self._live]
        _copy(self._live, self.tensors)
        try:
            yield
        finally:
            _copy(self._live, held)


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
