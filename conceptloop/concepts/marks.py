"""Marks: small things, such as paint, a sticker or letters, told apart pixel by pixel."""

import numpy as np
import torch
from scipy.cluster import hierarchy
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.descriptors import Descriptors, read_maps
from conceptloop.concepts.kmeans import kmeans, membership
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.tighten import tighten
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load

_CLUSTERS = 16
_ALIKE = 0.8  # the cosine from which two centroids are one concept, such as a mark on dark and on bright
_UNUSUAL = 5  # concepts that may be marks
_SHOWING = 12  # pictures to judge one on


def find_marks(
    model: Classifier,
    sample: Dataset,
    descriptors: Descriptors,
    generator: torch.Generator,
    *,
    most: int | None = None,
) -> Segmenter | None:
    """Of the clusters that lie farthest from the ordinary pixel, those that are small and in one place.

    The others are bands of colour, and get the id 0. Call it inside `fast_passes`.
    """
    centroids = kmeans(descriptors.points, _CLUSTERS, generator)
    groups = _merge(centroids)
    clusters = descriptors.nearest(centroids, groups)
    of_point = groups[membership(descriptors.points, centroids).argmax(1)].view(len(sample), -1)
    unusual = dict.fromkeys(groups[centroids.norm(dim=1).argsort(descending=True)].tolist())
    marks: dict[int, Segmenter | None] = {}  # with its detector, if the cluster fits the mark loosely
    for group in list(unusual)[:_UNUSUAL]:
        counts = (of_point == group).sum(1).cpu().numpy()
        rows = np.random.default_rng(group).permutation(np.flatnonzero(counts >= counts.max() / 4))
        pictures = load(sample, rows[:_SHOWING], model.device).pictures
        maps = read_maps(model, clusters.layers, pictures)
        masks = clusters.label_maps(maps, sample.size)
        cluster = masks == group
        if edits.grow(cluster, edits.rim(sample.size)).float().mean((1, 2, 3)).median() > SMALL:
            continue
        around = (edits.grow(cluster, 1) & edits.region_of(masks, marks)).flatten(1).any(
            1
        ).float().mean() > 0.5
        detector = None if around else tighten(pictures, maps, cluster, descriptors, generator)
        if most is None or len(marks) + sum(map(bool, [*marks.values(), detector])) < most:
            marks[group] = detector
    if not marks:
        return None
    concepts = {group: concept for concept, group in enumerate(marks, 1)}
    found = descriptors.nearest(centroids, groups.new_tensor([concepts.get(g, 0) for g in groups.tolist()]))
    for group, detector in marks.items():
        found = found.claiming(detector, concepts[group]) if detector else found
    return found


def _merge(centroids: Tensor) -> Tensor:
    """A number from 1 for each centroid, shared by those that point the same way."""
    if len(centroids) == 1:
        return torch.ones(1, dtype=torch.int32, device=centroids.device)
    directions = functional.normalize(centroids.double().cpu() + 1e-12).numpy()
    groups = hierarchy.fcluster(hierarchy.linkage(directions, "average", "cosine"), 1 - _ALIKE, "distance")
    return torch.from_numpy(groups).to(centroids.device)
