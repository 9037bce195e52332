"""How passes through a network are run: mode, memory layout, precision and batch size."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from conceptloop.runtime.classifier import Classifier

Size = tuple[int, int]  # height, width

_ACTIVATIONS = 1.2e9  # bytes


def batch_size(device: torch.device, size: Size) -> int:
    """Pictures per pass outside training. Small on a CPU, whose caches then hold the activations."""
    pixels = 64 * 224 * 224 if device.type == "cuda" else 8 * 224 * 224
    return max(1, min(256, pixels // (size[0] * size[1])))


def pictures_that_fit(model: Classifier, size: Size) -> float:
    """The pictures whose activations a training pass may hold at once. Call it inside `fast_passes`.

    A GPU that is full says so, and the step is then split. A host that is full kills the process instead.
    """
    if model.device.type != "cpu":
        return math.inf
    each = (_saved_bytes(model, 4, size) - _saved_bytes(model, 2, size)) / 2  # the weights cancel out
    return _ACTIVATIONS / max(1, each)


def _saved_bytes(model: Classifier, count: int, size: Size) -> int:
    saved = {}

    def note(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(torch.zeros(count, 3, *size))
    return sum(saved.values())


@contextmanager
def fast_passes(model: Classifier, size: Size, *, exact: bool = False) -> Iterator[None]:
    """Evaluation mode, channels last and, unless `exact`, bfloat16 where the device has it built in.

    The faster forms are kept only if the network gives the same answer in them: a user's module may
    call `view`, or need all of float32. Everything is put back afterwards, so that stored weights are
    contiguous and a teacher's statistics never change.
    """
    modes = {module: module.training for module in model.modules()}
    before = model.layout, model.reduced
    model.eval()
    try:
        _speed_up(model, size, bfloat16=not exact and _has_bfloat16(model.device))
        yield
    finally:
        _use(model, *before)
        for module, training in modes.items():
            module.training = training


@contextmanager
def trainable(model: Classifier) -> Iterator[list[Tensor]]:
    """All weights take gradients, also those of a backbone that the user had frozen."""
    before = {p: p.requires_grad for p in model.parameters() if p.is_floating_point()}
    try:
        yield [parameter.requires_grad_() for parameter in before]
    finally:
        for parameter, required in before.items():
            parameter.requires_grad_(required).grad = None


def _speed_up(model: Classifier, size: Size, *, bfloat16: bool) -> None:
    probe = torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0)).to(model.device)
    with torch.no_grad():
        _use(model, torch.contiguous_format, False)
        expected = model(probe)
        for layout, reduced in ((torch.channels_last, bfloat16), (torch.channels_last, False)):
            try:
                _use(model, layout, reduced)
                if (model(probe) - expected).abs().max() <= 0.1 * (1 + expected.abs().max()):
                    return
            except RuntimeError:
                continue
        _use(model, torch.contiguous_format, False)


def _use(model: Classifier, layout: torch.memory_format, bfloat16: bool) -> None:
    model.layout, model.reduced = layout, bfloat16
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=layout)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
