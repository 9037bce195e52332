"""ECLAD: concepts are clusters of pixel descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster import hierarchy
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.descriptors import Descriptors, draw_points, read_maps
from conceptloop.concepts.kmeans import kmeans, membership
from conceptloop.concepts.layers import PIXELS, find_layers, tapped
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.tighten import tighten
from conceptloop.progress import Progress, silent
from conceptloop.reliance import edits
from conceptloop.reliance.importance import sensitivity
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, load, sample_rows
from conceptloop.runtime.passes import fast_passes

FITTED = 400  # pictures that concepts are fitted and importance is measured on
_POINTS = 24_000
_SHADES = 6  # of each of red, green and blue
_RARE_COLOUR = 0.01  # a colour with this share of the pixels gets twice the odds
_RAREST = 30  # with more, the blended colours of a mark's edge outnumber the mark
_CLUSTERS = 16
_SPARE = 6  # clusters beyond a number of concepts that was asked for, which merging takes away again
_ALIKE = 0.8  # the cosine from which two centroids are one concept, such as a mark on dark and on bright
_OBJECTS = 3  # the most unusual concepts, which are tightened
_SHOWING = 12  # pictures to learn an object's edges from


@dataclass(frozen=True)
class Fit:
    """Fitting needs the model's sensitivities. They are kept, so importance costs no second backward pass."""

    segmenter: Segmenter
    rows: np.ndarray  # the sample
    sensitivities: Tensor  # bfloat16 [rows, 1, H, W]


def fit_concepts(
    model: Classifier,
    data: Dataset,
    *,
    count: int | None = None,
    layers: Sequence[str] | None = None,
    authors: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Finds `count` concepts in a bounded sample of `data` or, without a count, as many as differ.

    `authors` follows the published ECLAD: points drawn uniformly, every channel with the same weight,
    and one cluster for each concept.
    """
    layers = list(layers or [PIXELS, *find_layers(model, data.size)])
    generator = torch.Generator(model.device).manual_seed(seed)
    rows = sample_rows(data.labels, FITTED, seed)
    sample = data.take(rows)
    with fast_passes(model, data.size):
        descriptors, sensitivities = _survey(model, sample, layers, authors, generator, progress)
        if authors:
            centroids = kmeans(descriptors.points, count or 10, generator)
            concepts = torch.arange(1, len(centroids) + 1, device=model.device)
            return Fit(descriptors.nearest(centroids, concepts), rows, sensitivities)
        centroids = kmeans(descriptors.points, count + _SPARE if count else _CLUSTERS, generator)
        clusters = descriptors.nearest(centroids, _merge(centroids, count))
        objects = _find_objects(model, sample, descriptors, centroids, clusters, generator)
    if count:
        # The objects take their places among the concepts that were asked for.
        objects = objects[: count // 4]
        clusters = descriptors.nearest(centroids, _merge(centroids, count - len(objects)))
    for centroid, detector in objects:
        clusters = clusters.claiming(detector, int(clusters.concepts[centroid]))
    return Fit(clusters, rows, sensitivities)


def _survey(
    model: Classifier,
    sample: Dataset,
    layers: list[str],
    authors: bool,
    generator: torch.Generator,
    progress: Progress,
) -> tuple[Descriptors, Tensor]:
    """Descriptors at points that are drawn from each picture, and the sensitivities."""
    each = min(_POINTS // len(sample), sample.size[0] * sample.size[1] // 8 + 1)
    parts, rarity = [], _rarity(sample, model.device)
    kept = torch.empty(len(sample), 1, *sample.size, dtype=torch.bfloat16, device=model.device)
    for rows, batch in batches(sample, model.device, progress):
        with tapped(model, layers, batch.pictures, lambda _, grid: grid.clone()) as maps:
            sensitivities, _ = sensitivity(model, batch.pictures)
        kept[rows[0] : rows[-1] + 1] = sensitivities
        odds = (
            torch.ones_like(sensitivities)
            if authors
            else _odds(sensitivities) + rarity[_colour_bins(batch.pictures)]
        )
        parts.append(draw_points(maps, odds, each, generator))
    return Descriptors.standardise(layers, parts, balance=not authors), kept


def _odds(sensitivities: Tensor) -> Tensor:
    """As many points fall where the model is most sensitive as elsewhere, so small things surface."""
    peaks = functional.avg_pool2d(sensitivities, 3, 1, 1)
    peaks = (peaks / peaks.amax((2, 3), keepdim=True).clamp(min=1e-30)).pow(3)
    return 1 + peaks / peaks.mean((2, 3), keepdim=True).clamp(min=1e-30)


def _rarity(sample: Dataset, device: torch.device) -> Tensor:
    """Further odds by colour: a mark on a few pictures gets its points even if the model barely reacts."""
    counts = torch.zeros(_SHADES**3, device=device)
    for _, batch in batches(sample, device):
        counts += _colour_bins(batch.pictures[:, :, ::2, ::2]).flatten().bincount(minlength=len(counts))
    return (_RARE_COLOUR * counts.sum() / counts.clamp(min=1)).square().clamp(max=_RAREST)


def _colour_bins(pictures: Tensor) -> Tensor:
    red, green, blue = (pictures * (_SHADES - 1)).round().long().split(1, 1)
    return (red * _SHADES + green) * _SHADES + blue


def _merge(centroids: Tensor, count: int | None) -> Tensor:
    """A concept id from 1 for each centroid, shared by those that point the same way."""
    if len(centroids) == 1:
        return torch.ones(1, device=centroids.device)
    directions = functional.normalize(centroids.double().cpu() + 1e-12).numpy()
    tree = hierarchy.linkage(directions, "average", "cosine")
    if count:
        concepts = hierarchy.fcluster(tree, count, "maxclust")
    else:
        concepts = hierarchy.fcluster(tree, 1 - _ALIKE, "distance")
    return torch.from_numpy(concepts).to(centroids.device)


def _find_objects(
    model: Classifier,
    sample: Dataset,
    descriptors: Descriptors,
    centroids: Tensor,
    clusters: Segmenter,
    generator: torch.Generator,
) -> list[tuple[int, Segmenter]]:
    """Of the centroids that lie farthest from the ordinary pixel, those that hold an object loosely."""
    of_point = clusters.concepts[membership(descriptors.points, centroids).argmax(1)]
    objects: list[tuple[int, Segmenter]] = []
    tried: list[int] = []
    for centroid in centroids.norm(dim=1).argsort(descending=True).tolist():
        concept = int(clusters.concepts[centroid])
        if concept in tried or len(tried) == _OBJECTS:
            continue
        counts = (of_point == concept).view(len(sample), -1).sum(1).cpu().numpy()
        rows = np.random.default_rng(concept).permutation(np.flatnonzero(counts >= counts.max() / 4))[
            :_SHOWING
        ]
        pictures = load(sample, rows, model.device).pictures
        maps = read_maps(model, clusters.layers, pictures)
        masks = clusters.label_maps(maps, sample.size)
        cluster, known = masks == concept, edits.region_of(masks, tried)
        tried.append(concept)
        if (edits.grow(cluster, 1) & known).flatten(1).any(1).float().mean() > 0.5:
            continue  # it lies around an object that has been dealt with
        if detector := tighten(pictures, maps, cluster, descriptors, generator):
            objects.append((centroid, detector))
    return objects
