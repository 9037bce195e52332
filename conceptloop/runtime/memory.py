"""How many pictures go through a network at once, so that its activations fit the device.

On a GPU the number follows from the memory that is free. That is a forecast, and others may share the card,
so `backoff` also runs the work again, with smaller batches, when memory runs out all the same.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from conceptloop.runtime.backoff import allowed
from conceptloop.runtime.classifier import Classifier

Size = tuple[int, int]  # height, width

_MOST = 256  # pictures
_HOST_ACTIVATIONS = 1.2e9  # bytes
_SHARE = 0.4  # of a GPU's free memory, for activations: gradients, tapped maps and workspaces come on top

_in_use: list[float] = []  # for each network, the bytes of activations that one pixel brings
_measured: WeakKeyDictionary[Classifier, dict[tuple[Size, bool], float]] = WeakKeyDictionary()


def batch_size(device: torch.device, size: Size) -> int:
    """Pictures per pass outside training. Small on a CPU, whose caches then hold the activations."""
    pixels = size[0] * size[1]
    count = max(1, min(_MOST, (64 if device.type == "cuda" else 8) * 224 * 224 // pixels))
    each, room = pixels * max(_in_use, default=0), _SHARE * _free_bytes(device)
    while count > 1 and count * each > room:
        count //= 2
    return allowed(count)


@contextmanager
def batches_sized_for(model: Classifier, size: Size) -> Iterator[None]:
    """Meanwhile, `batch_size` leaves room for a pass with gradients through this network."""
    limited = math.isfinite(_free_bytes(model.device))
    weight = _activation_bytes(model, size) / (size[0] * size[1]) if limited else 0
    _in_use.append(weight)
    try:
        yield
    finally:
        _in_use.remove(weight)


def pictures_that_fit(model: Classifier, size: Size) -> float:
    """The pictures whose activations a training pass may hold at once. Call it inside `fast_passes`.

    A GPU that is full says so, and the step is then split. A host that is full kills the process instead.
    """
    if model.device.type != "cpu":
        return math.inf
    return _HOST_ACTIVATIONS / max(1, _activation_bytes(model, size))


def _free_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        return math.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def _activation_bytes(model: Classifier, size: Size) -> float:
    """Of one picture. In the difference of two passes, the weights cancel out."""
    known, key = _measured.setdefault(model, {}), (size, model.reduced)
    if key not in known:
        known[key] = _saved_bytes(model, 3, size) - _saved_bytes(model, 2, size)
    return known[key]


def _saved_bytes(model: Classifier, count: int, size: Size) -> int:
    saved = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(torch.zeros(count, 3, *size, device=model.device, requires_grad=True))
    return sum(saved.values())
