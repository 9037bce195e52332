"""How passes through a network are run: mode, memory layout, precision and batch size."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.device_errors import is_out_of_memory
from conceptloop.runtime.memory import Size, batch_size, batches_sized_for, pictures_that_fit

__all__ = ["Size", "batch_size", "fast_passes", "has_bfloat16", "pictures_that_fit", "trainable"]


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
        # CUDA graphs, and the test for bfloat16, go by the current GPU and not by the tensors'.
        with torch.cuda.device(model.device) if model.device.type == "cuda" else nullcontext():
            _speed_up(model, size, bfloat16=not exact and has_bfloat16(model.device))
            with batches_sized_for(model, size):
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
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
        _use(model, torch.contiguous_format, False)


def _use(model: Classifier, layout: torch.memory_format, bfloat16: bool) -> None:
    model.layout, model.reduced = layout, bfloat16
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=layout)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
