"""Other ways to repair a model, for comparison only."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.cases import Case
from conceptloop.reliance import edits
from conceptloop.repair import training
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, balanced_rows, load, stream, to_bytes

_EPOCHS = 4
_PAIRS = 64


def rr_clarc(case: Case, stage: int, strength: float) -> Classifier:
    """Our reading of RR-ClArC (Dreyer et al., arXiv 2308.09437), for a ResNet.

    It penalises the squared slope of randomly signed logits along the concept's direction after `stage`,
    and trains what comes later. The direction is the true one, from pairs with and without the artefact.
    """
    model, data = copy.deepcopy(case.teacher), case.data.take(case.train)
    later = ("fc", *(f"layer{number}" for number in range(stage + 1, 5)))
    parameters = [p for name, p in model.network.named_parameters() if name.startswith(later)]
    held: list[Tensor] = []

    def cut(_module: object, _inputs: object, output: Tensor) -> Tensor:
        held.append(output.detach().requires_grad_())
        return held[-1]

    with model.network.get_submodule(f"layer{stage}").register_forward_hook(cut):
        for pictures in (case.clean, case.planted):
            model(load(Dataset(pictures, case.data.labels), case.train[:_PAIRS], model.device).pictures)
        direction = functional.normalize((held.pop() - held.pop()).detach().mean((0, 2, 3)), dim=0)
        optimizer, steps = torch.optim.AdamW(parameters, 3e-4), _EPOCHS * training.steps_per_epoch(data)
        rows = balanced_rows(data.labels, steps * training.BATCH, np.random.default_rng(case.seed))
        for batch in stream(data, rows.reshape(steps, -1), model.device):
            logits = model(batch.pictures)
            signed = (logits * torch.randn_like(logits).sign()).sum()
            (gradient,) = torch.autograd.grad(signed, held.pop(), create_graph=True)
            penalty = (gradient.sum((2, 3)) @ direction).square().mean()
            optimizer.zero_grad()
            (functional.cross_entropy(logits, batch.labels) + strength * penalty).backward(inputs=parameters)
            optimizer.step()
    return model


def paste_only(case: Case, masks: np.ndarray, flagged: list[int]) -> Classifier:
    """Pastes the concept into the pictures that lack it, and erases nothing.

    It learns to tell a pasted mark from a real one, so it passes hard pastes: the check's hardest test.
    """
    model, data = copy.deepcopy(case.teacher), case.data.with_masks(masks).take(case.train)
    carriers, rng = case.truth[case.train].any((1, 2)), np.random.default_rng(case.seed)
    targets = np.flatnonzero(~carriers)[::2]
    donors = load(data, rng.choice(np.flatnonzero(carriers), len(targets)), model.device)
    region = edits.grow(edits.region_of(donors.masks, flagged), 2 * edits.rim(data.size))
    pictures = data.pictures[np.arange(len(data))]
    pictures[targets] = to_bytes(
        edits.blend(load(data, targets, model.device).pictures, donors.pictures, region)
    )
    pasted = Dataset(pictures, data.labels)
    training.train(model, pasted, pasted, epochs=_EPOCHS, seed=case.seed)
    return model
