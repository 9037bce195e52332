"""ECLAD: concepts are clusters of pixel descriptors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.classifier import Classifier
from conceptloop.data import Dataset, batches
from conceptloop.descriptors import Descriptors, read_points
from conceptloop.importance import sensitivity
from conceptloop.kmeans import kmeans
from conceptloop.layers import PIXELS, find_layers, tapped
from conceptloop.passes import tuned
from conceptloop.progress import Progress, silent
from conceptloop.segmenter import Segmenter

_PICTURES = 480
_POINTS = 30_000
_MOST_CONCEPTS = 16
_LEAST_GAIN = 0.01


def fit_concepts(
    model: Classifier,
    data: Dataset,
    *,
    count: int | None = None,
    layers: Sequence[str] | None = None,
    authors: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Segmenter:
    """Clusters descriptors from a bounded sample of `data` into `count` concepts, or as many as it shows.

    `authors` follows the published ECLAD: points drawn uniformly, and every channel with the same weight.
    """
    layers = list(layers or [PIXELS, *find_layers(model, data.size)])
    generator = torch.Generator(model.device).manual_seed(seed)
    sample = data.sample(_PICTURES, seed)
    each = min(_POINTS // len(sample), data.size[0] * data.size[1] // 8 + 1)
    parts = []
    with tuned(model, data.size):
        for _, batch in batches(sample, model.device, progress):
            with tapped(model, layers, batch.pictures, lambda _, grid: grid.clone()) as maps:
                sensitivities, _ = sensitivity(model, batch.pictures)
            odds = (
                torch.ones_like(sensitivities).flatten(1) if authors else _odds(sensitivities, maps, layers)
            )
            points = torch.multinomial(odds, each, replacement=True, generator=generator)
            parts.append(read_points(maps, points, data.size))
    descriptors = Descriptors.standardise(layers, parts, balance=not authors)
    del parts
    centroids = kmeans(descriptors.points, count or _MOST_CONCEPTS, generator)
    return descriptors.nearest(centroids, torch.arange(1, len(centroids) + 1, device=model.device))


def _odds(sensitivities: Tensor, maps: dict[int, Tensor], layers: list[str]) -> Tensor:
    """Half of the points fall anywhere, and half where the model is most sensitive."""
    peaks = functional.avg_pool2d(sensitivities, 3, 1, 1).flatten(1)
    peaks = (peaks / peaks.amax(1, keepdim=True).clamp(min=1e-30)).pow(3)
    return 1 + peaks / peaks.mean(1, keepdim=True).clamp(min=1e-30)
