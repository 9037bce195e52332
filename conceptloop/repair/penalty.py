"""The CoRe term, equation 1: a penalty on the model's sensitivity inside concept masks."""

import torch
from torch import Tensor

from conceptloop.reliance.importance import root, spread, sum_by_concept
from conceptloop.repair.second_order import twice_differentiable
from conceptloop.runtime.classifier import Classifier


def core_term(model: Classifier, pictures: Tensor, masks: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 1, `Σ_c w_c |∇ₓ g(f(x)) ⊙ m_c|₂ / |m_c|₂`, as a mean over the batch, and the outputs.

    `weights[concept]` is `w_c` for the concept with that concept id. An empty mask adds 0.
    """
    pictures = pictures.detach().requires_grad_()
    with twice_differentiable():
        outputs = model.outputs(pictures)
    (gradient,) = torch.autograd.grad(spread(model.logits_of(outputs)).sum(), pictures, create_graph=True)
    squares = gradient.square().sum(1, keepdim=True)
    areas = sum_by_concept(torch.ones_like(squares), masks, len(weights))
    norms = root(sum_by_concept(squares, masks, len(weights)) / areas.clamp(min=1))
    return (norms * weights).sum(1).mean(), outputs
