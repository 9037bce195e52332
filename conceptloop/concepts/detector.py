"""A linear detector of one thing, learned from descriptors inside and outside it."""

import torch
from torch import Tensor
from torch.nn import functional

_DECAY = 0.002
_ROUNDS = 40


def separate(inside: Tensor, outside: Tensor, *, caution: float) -> tuple[Tensor, Tensor]:
    """Weights and bias by logistic regression. `caution` is what a false find costs next to a miss."""
    weights = inside.new_zeros(inside.shape[1], requires_grad=True)
    bias = inside.new_zeros((), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights, bias], max_iter=_ROUNDS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        missed = functional.softplus(-(inside @ weights + bias)).mean()
        false = functional.softplus(outside @ weights + bias).mean()
        total = missed + caution * false + _DECAY * weights.square().sum()
        total.backward()
        return total

    with torch.enable_grad():
        optimizer.step(loss)
    return weights.detach(), bias.detach()
