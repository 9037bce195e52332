"""A linear detector of one thing, learned from descriptors inside and outside it."""

import torch
from torch import Tensor
from torch.nn import functional

_DECAY = 0.002
_ROUNDS = 40


def separate(inside: Tensor, outside: Tensor, *, caution: float) -> tuple[Tensor, Tensor]:
    """Weights and bias by logistic regression. `caution` is what a false find costs next to a miss."""
    points = torch.cat([inside, outside])
    thing = torch.arange(len(points), device=points.device) < len(inside)
    return regress(points, thing / len(inside), ~thing * (caution / max(1, len(outside))), decay=_DECAY)


def regress(points: Tensor, miss: Tensor, false: Tensor, *, decay: float) -> tuple[Tensor, Tensor]:
    """Logistic regression, given what it costs to `miss` each point, and to find it where that is `false`."""
    weights = points.new_zeros(points.shape[1], requires_grad=True)
    bias = points.new_zeros((), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights, bias], max_iter=_ROUNDS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = points @ weights + bias
        errors = miss @ functional.softplus(-logits) + false @ functional.softplus(logits)
        total = errors + decay * weights.square().sum()
        total.backward()
        return total

    with torch.enable_grad():
        optimizer.step(loss)
    return weights.detach(), bias.detach()
