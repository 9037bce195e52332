"""How much of a model's sensitivity falls on each concept."""

import numpy as np
import torch
from torch import Tensor

from conceptloop.progress import Progress, silent
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.passes import fast_passes

CONCEPT_IDS = 256  # masks are uint8


def spread(logits: Tensor) -> Tensor:
    """`g(y) = |y 1ᵀ - 1 yᵀ|₂` per picture, which equals `sqrt(2n) |y - mean(y)|₂` for `n` logits."""
    centred = logits - logits.mean(1, keepdim=True)
    return (2 * logits.shape[1]) ** 0.5 * root(centred.square().sum(1))


def root(squares: Tensor) -> Tensor:
    """A square root whose derivatives at 0 are 0, not NaN."""
    positive = squares > 0
    return torch.where(positive, squares, 1).sqrt() * positive


def sensitivity(model: Classifier, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """`|∇ₓ g(f(x))|` summed over the colours, `[B, 1, H, W]`, and the logits."""
    with torch.enable_grad():
        pictures = pictures.detach().requires_grad_()
        logits = model(pictures)
        (gradient,) = torch.autograd.grad(spread(logits).sum(), pictures)
    return gradient.abs_().sum(1, keepdim=True), logits.detach()


def sum_by_concept(pixels: Tensor, masks: Tensor, concepts: int = CONCEPT_IDS) -> Tensor:
    """`[B, concepts]`: the sum of `pixels` `[B, 1, H, W]` over each concept id.

    Row by row first, because a GPU's threads queue up when they all add to the same few numbers.
    """
    rows = pixels.new_zeros(*masks.shape[:3], concepts)
    return rows.scatter_add(3, masks.long(), pixels).sum((1, 2))


class Relevance:
    """Streams `|∇ₓ g(f(x)) ⊙ mask|₁` into its mean over the pictures that contain each concept."""

    def __init__(self, device: torch.device) -> None:
        self._total = torch.zeros(CONCEPT_IDS, dtype=torch.float64, device=device)
        self._pictures = torch.zeros_like(self._total)

    def add(self, sensitivities: Tensor, masks: Tensor) -> None:
        self._total += sum_by_concept(sensitivities, masks).sum(0)
        self._pictures += (sum_by_concept(torch.ones_like(sensitivities), masks) > 0).sum(0)

    def means(self) -> dict[int, float]:
        totals, pictures = self._total.tolist(), self._pictures.tolist()
        return {
            concept: totals[concept] / pictures[concept]
            for concept in range(1, CONCEPT_IDS)
            if pictures[concept]
        }


def relevance(
    model: Classifier, data: Dataset, progress: Progress = silent
) -> tuple[dict[int, float], np.ndarray]:
    """The mean relevance of each concept id that occurs in `data`, and the logits."""
    tally, logits = Relevance(model.device), []
    with fast_passes(model, data.size):
        for _, batch in batches(data, model.device, progress):
            sensitivities, outputs = sensitivity(model, batch.pictures)
            tally.add(sensitivities, batch.masks)
            logits.append(outputs)
    return tally.means(), torch.cat(logits).cpu().numpy()


def importance(model: Classifier, data: Dataset, progress: Progress = silent) -> dict[int, float]:
    """Each concept's mean relevance over the largest one. A concept with no pixels is left out."""
    means, _ = relevance(model, data, progress)
    top = max(means.values(), default=0.0)
    return {concept: mean / top if top else 0.0 for concept, mean in means.items()}


def sensitivity_maps(model: Classifier, data: Dataset) -> np.ndarray:
    """uint8 `[N, H, W]` to look at: smoothed, and each scaled to its own peak."""
    maps = []
    with fast_passes(model, data.size, exact=True):
        for _, batch in batches(data, model.device):
            smooth = torch.nn.functional.avg_pool2d(sensitivity(model, batch.pictures)[0], 5, 1, 2)[:, 0]
            maps.append(smooth / smooth.amax((1, 2), keepdim=True).clamp(min=1e-30))
    return torch.cat(maps).mul(255).byte().cpu().numpy()
