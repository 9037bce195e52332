"""A user's module as a `Classifier`, and back. Only copies are ever touched."""

import copy
from typing import Any

import torch
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.notebook.feeding import Feed, Size
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.device_errors import is_device_error


def wrap(model: Any, feed: Feed, channels: int, size: Size, device: torch.device) -> tuple[Classifier, int]:
    """Also gives the number of classes."""
    if not isinstance(model, nn.Module):
        raise Refusal(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    if isinstance(model, torch.jit.ScriptModule):
        raise Refusal("A TorchScript module hides its layers. Give the nn.Module that it was made from.")
    mean, std = ((values * channels)[:channels] for values in (feed.mean or (0.0,), feed.std or (1.0,)))
    network = copy.deepcopy(_inner(model)).float()
    classifier = Classifier(network, mean=mean, std=std, target=feed.target).to(device)
    try:
        with torch.no_grad():
            return classifier, classifier(torch.zeros(2, 3, *size, device=device)).shape[1]
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
        if is_device_error(error):
            raise
        raise Refusal(
            f"The model cannot take a batch of the shape {(2, channels, *size)}: {error}"
        ) from error


def unwrap(student: Classifier, like: nn.Module) -> nn.Module:
    """The student's weights, in a module with the class, device, precision and mode of `like`."""
    model = copy.deepcopy(like)
    _inner(model).load_state_dict(student.network.state_dict())
    return model


def _inner(model: nn.Module) -> nn.Module:
    """`torch.compile` cannot differentiate twice, and `DataParallel` would hide the layers from hooks."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _inner(model.module)
    return _inner(compiled) if (compiled := getattr(model, "_orig_mod", None)) is not None else model
