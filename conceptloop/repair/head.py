"""Retraining the classifier head alone. The rest is frozen, so what the loss needs of it is computed once.

That includes the CoRe term. For a random ±1 direction `v`, the slope of `g` along `m ⊙ v` has the spread
`|∇g ⊙ m|₂`. So the features' slope along one such direction per picture and concept is kept, and the term
is estimated from it for any head.
"""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from conceptloop.errors import Refusal
from conceptloop.progress import Progress
from conceptloop.reliance.importance import spread
from conceptloop.repair.options import Epoch
from conceptloop.repair.task import Score, TrainingTask, score
from conceptloop.repair.training import BATCH, OnEpoch, steps_per_epoch
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, stream
from conceptloop.runtime.passes import fast_passes

EPOCHS = 10
LEARNING_RATE = 1e-2
_COPIES = 2  # differently edited copies of the training pictures
_STEPS = 30  # per epoch, each on all features
_NUDGE = 2 / 255  # the finite difference along a direction
_DECAY = 1e-3


def train_head(
    task: TrainingTask, *, epochs: int, learning_rate: float, seed: int, on_epoch: OnEpoch, progress: Progress
) -> Score:
    model, rng = task.model, np.random.default_rng(seed)
    devices = [model.device] if model.device.type == "cuda" else []
    with torch.random.fork_rng(devices), torch.no_grad():
        torch.manual_seed(seed)
        task.begin_epoch()
        head = _find_head(model, task.data.size)
        features, labels, nudged, weights = _collect(task, head, rng, progress)
        with fast_passes(model, task.data.size):
            val_features, val_labels, val_groups = task.on_validation(partial(_features, model, head))

    # The head is trained on standardised features, where one learning rate suits all of them.
    mean = features.mean(0) if head.bias is not None else torch.zeros_like(features[0])
    scale = features.std(0) + 0.1 * features.std(0).mean() + 1e-12
    units = slice(None) if model.target is None else slice(model.target, model.target + 1)
    weight = (head.weight.detach()[units] * scale).requires_grad_()
    bias = (
        functional.linear(mean, head.weight, head.bias)
        .detach()[units]
        .clone()
        .requires_grad_(head.bias is not None)
    )

    def logits(inputs: Tensor) -> Tensor:
        outputs = functional.linear((inputs - mean) / scale, weight, bias)
        return functional.pad(outputs, (1, 0)) if len(weight) == 1 else outputs

    optimizer, best = torch.optim.Adam([weight, bias], learning_rate), Score(0.0, -math.inf)
    for number in range(1, epochs + 1):
        for _ in range(_STEPS):
            optimizer.zero_grad()
            entropy = functional.cross_entropy(logits(features), labels)
            slopes = (spread(logits(nudged[0])) - spread(logits(nudged[1]))).abs() / _NUDGE
            penalty = math.sqrt(math.pi / 2) * (slopes * weights).sum()  # E|z| is sqrt(2/π) of z's spread
            (entropy + penalty + _DECAY * weight.square().sum()).backward()
            optimizer.step()
        with torch.no_grad():
            scored = score(logits(val_features), val_labels, val_groups)
            kept = scored.merit >= best.merit or not task.keeps_best
            if kept:
                best = scored
                head.weight[units] = weight / scale
                if head.bias is not None:
                    head.bias[units] = bias - head.weight[units] @ mean
            on_epoch(Epoch(number, epochs, float(entropy), float(penalty), *scored, kept), None)
    return best


def _collect(
    task: TrainingTask, head: nn.Linear, rng: np.random.Generator, progress: Progress
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Features and labels of the edited pictures; then, for CoRe, features before and after a nudge."""
    model, data = task.model, task.data
    steps = _COPIES * steps_per_epoch(data)
    features, labels, probed = [], [], []
    with fast_passes(model, data.size):
        for step, drawn in enumerate(stream(data, task.draw(steps, BATCH, rng), model.device)):
            batch = task.prepare(drawn)
            features.append(_features(model, head, batch.pictures))
            labels.append(batch.labels)
            if task.penalises(step) and step < steps // _COPIES:
                probed.append(_probe(task, head, batch))
            progress((step + 1) / steps)
    nudged, weights = features[0].new_zeros(2, 0, head.in_features), features[0].new_zeros(0)
    if probed:
        nudged = torch.cat([pair for pair, _ in probed], 1)
        weights = torch.cat([weight for _, weight in probed]) / (steps // _COPIES * BATCH)
    return torch.cat(features), torch.cat(labels), nudged, weights


def _probe(task: TrainingTask, head: nn.Linear, batch: Batch) -> tuple[Tensor, Tensor]:
    """Features `[2, n, D]` without and with a nudge inside each penalised mask, and `λ w_c / |m_c|₂`."""
    model = task.model
    reduced, model.reduced = model.reduced, False  # a nudge is smaller than bfloat16's rounding
    plain = _features(model, head, batch.pictures)
    pairs, weights = [plain.new_zeros(2, 0, plain.shape[1])], [plain.new_zeros(0)]
    for concept in _penalised(task.weights):
        region = batch.masks == concept
        areas = region.sum((1, 2, 3))
        having = areas > 0
        if having.any():
            direction = (torch.randint_like(batch.pictures, 2) * 2 - 1) * region
            nudged = _features(model, head, (batch.pictures + _NUDGE * direction)[having])
            pairs.append(torch.stack([plain[having], nudged]))
            weights.append(task.weights[concept] / areas[having].sqrt())
    model.reduced = reduced
    return torch.cat(pairs, 1), torch.cat(weights)


def _penalised(weights: Tensor) -> Iterable[int]:
    return weights.nonzero()[:, 0].tolist()


def _features(model: Classifier, head: nn.Linear, pictures: Tensor) -> Tensor:
    inputs: list[Tensor] = []
    with head.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        model(pictures)
    return inputs[-1].flatten(1).float()


def _find_head(model: Classifier, size: tuple[int, int]) -> nn.Linear:
    """The linear layer that gives the network's output."""
    calls: list[tuple[nn.Module, Tensor]] = []
    linears = [module for module in model.modules() if isinstance(module, nn.Linear)]
    hooks = [linear.register_forward_hook(lambda m, _, out: calls.append((m, out))) for linear in linears]
    try:
        logits = model.eval().outputs(torch.rand(2, 3, *size, device=model.device))
    finally:
        for hook in hooks:
            hook.remove()
    for module, output in calls[-1:]:
        if isinstance(module, nn.Linear) and torch.equal(
            output.flatten(1), logits[:, -module.out_features :]
        ):
            return module
    raise Refusal(
        "This model does not end in a linear layer, so it has no head to retrain. Retrain all of it."
    )
