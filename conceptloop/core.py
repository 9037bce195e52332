"""The CoRe term: a penalty on the model's sensitivity inside concept masks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from conceptloop.classifier import Classifier
from conceptloop.errors import Refusal
from conceptloop.importance import root, spread, sum_by_value
from conceptloop.layers import find_layers
from conceptloop.passes import Size, tuned
from conceptloop.second_order import twice_differentiable


def core_term(model: Classifier, pictures: Tensor, masks: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 1, `Σ_c w_c |∇ₓ g(f(x)) ⊙ m_c|₂ / |m_c|₂`, as a mean over the batch, and the logits.

    `weights[value]` is `w_c` for the concept with that mask value. An empty mask adds 0.
    """
    pictures = pictures.detach().requires_grad_()
    with twice_differentiable():
        logits = model(pictures)
    (gradient,) = torch.autograd.grad(spread(logits).sum(), pictures, create_graph=True)
    squares = gradient.square().sum(1, keepdim=True)
    areas = sum_by_value(torch.ones_like(squares), masks, len(weights))
    norms = root(sum_by_value(squares, masks, len(weights)) / areas.clamp(min=1))
    return (norms * weights).sum(1).mean(), logits


def check_trainable(model: Classifier, size: Size) -> None:
    """Refuses a model whose concepts cannot be extracted, or that cannot take a CoRe step."""
    find_layers(model, size)
    pictures = torch.rand(2, 3, *size, device=model.device)
    masks = torch.zeros(2, 1, *size, dtype=torch.uint8, device=model.device)
    try:
        with tuned(model, size, exact=True), trainable(model) as parameters:
            penalty, logits = core_term(model, pictures, masks, pictures.new_ones(1))
            torch.autograd.grad(penalty + logits.sum(), parameters, allow_unused=True)
    except RuntimeError as error:
        raise Refusal(
            "This model cannot be retrained: PyTorch must be able to differentiate it twice, "
            f"from its output to its input. PyTorch says: {error}"
        ) from error


@contextmanager
def trainable(model: Classifier) -> Iterator[list[Tensor]]:
    """All weights take gradients, also those of a backbone that the user had frozen."""
    before = {p: p.requires_grad for p in model.parameters() if p.is_floating_point()}
    try:
        yield [parameter.requires_grad_() for parameter in before]
    finally:
        for parameter, required in before.items():
            parameter.requires_grad_(required).grad = None
