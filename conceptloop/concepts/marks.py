"""Marks, such as paint, a sticker or letters, and plain backdrops: things that are told pixel by pixel."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster import hierarchy
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.descriptors import Descriptors, read_maps
from conceptloop.concepts.kmeans import kmeans, membership
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.tighten import tighten, trim
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load

_CLUSTERS = 16
_ALIKE = 0.8  # the cosine from which two centroids are one concept, such as a mark on dark and on bright
_UNUSUAL = 5  # concepts that may be marks
_SHOWING = 12  # pictures to judge a mark on
_COMMON = 24  # pictures to judge the large concepts on
_EDGE = 0.06  # a step in colour that can be seen
_GRAINS = 3  # a backdrop's edge is this many times as steep as its own grain
_CLEAN = 0.85  # of a backdrop is solid, and of its border is edge


@dataclass(frozen=True)
class Marks:
    segmenter: Segmenter  # 0 wherever there is none
    small: list[int]  # the others are backdrops


def find_marks(
    model: Classifier,
    sample: Dataset,
    descriptors: Descriptors,
    generator: torch.Generator,
    *,
    most: int | None = None,
) -> Marks | None:
    """The clusters of pixel descriptors that are things. Call it inside `fast_passes`.

    A mark is unusual, small and in one place. A backdrop is solid, and ends at edges all round. The other
    clusters are bands of colour.
    """
    centroids = kmeans(descriptors.points, _CLUSTERS, generator)
    groups = _merge(centroids)
    clusters = descriptors.nearest(centroids, groups)
    of_point = groups[membership(descriptors.points, centroids).argmax(1)].view(len(sample), -1)
    unusual = list(dict.fromkeys(groups[centroids.norm(dim=1).argsort(descending=True)].tolist()))
    marks: dict[int, Segmenter | None] = {}  # with its detector, if the cluster fits the mark loosely
    trims: dict[int, Segmenter | None] = {}
    for group in unusual[:_UNUSUAL]:
        counts = (of_point == group).sum(1).cpu().numpy()
        rows = np.random.default_rng(group).permutation(np.flatnonzero(counts >= counts.max() / 4))
        pictures = load(sample, rows[:_SHOWING], model.device).pictures
        maps = read_maps(model, clusters.layers, pictures)
        masks = clusters.label_maps(maps, sample.size)
        cluster = masks == group
        if edits.grow(cluster, edits.rim(sample.size)).float().mean((1, 2, 3)).median() > SMALL:
            continue
        touches = (edits.grow(cluster, 1) & edits.region_of(masks, marks)).flatten(1).any(1)
        around = touches.float().mean() > 0.5  # a mark that has been dealt with
        detector = None if around else tighten(pictures, maps, cluster, descriptors, generator)
        if detector or _on_edges(cluster, _steps(pictures) > _EDGE) > 0.5:
            marks[group] = detector
            trims[group] = (
                None if around or detector else trim(pictures, maps, cluster, descriptors, generator)
            )
    kept = marks | dict.fromkeys(_backdrops(model, sample, clusters, [g for g in unusual if g not in marks]))
    while most is not None and len(kept) + sum(map(bool, kept.values())) > most:
        kept.popitem()
    if not kept:
        return None
    concepts = {group: concept for concept, group in enumerate(kept, 1)}
    found = descriptors.nearest(centroids, groups.new_tensor([concepts.get(g, 0) for g in groups.tolist()]))
    for group, detector in kept.items():
        found = found.claiming(detector, concepts[group]) if detector else found
        found = found.trimmed(rim, concepts[group]) if (rim := trims.get(group)) else found
    large = {concept for group, concept in concepts.items() if group not in marks}
    return Marks(found, [concept for concept in range(1, found.count + 1) if concept not in large])


def _backdrops(model: Classifier, sample: Dataset, clusters: Segmenter, groups: list[int]) -> list[int]:
    common = sample.sample(_COMMON)
    pictures = load(common, np.arange(len(common)), model.device).pictures
    masks = torch.cat([clusters.segment(model, part) for part in pictures.split(_SHOWING)])
    steps, width = _steps(pictures), 2 * edits.rim(sample.size)

    def is_clean(cluster: Tensor) -> bool:
        solid = edits.grow(~edits.grow(~cluster, width), width).sum() / cluster.sum()
        large = cluster.float().mean((1, 2, 3)).max() > SMALL
        edge = max(_EDGE, _GRAINS * float(steps[cluster].median())) if large else _EDGE
        return bool(large and solid >= _CLEAN and _on_edges(cluster, steps > edge) >= _CLEAN)

    return [group for group in groups if is_clean(masks == group)]


def _steps(pictures: Tensor) -> Tensor:
    brightest, darkest = (sign * functional.max_pool2d(sign * pictures, 3, 1, 1) for sign in (1, -1))
    return (brightest - darkest).amax(1, keepdim=True)


def _on_edges(cluster: Tensor, edges: Tensor) -> float:
    """The share of the cluster's border that lies on an edge."""
    border = cluster & edits.grow(~cluster, 1)
    return float((border & edges).sum() / border.sum().clamp(min=1))


def _merge(centroids: Tensor) -> Tensor:
    """A number from 1 for each centroid, shared by those that point the same way."""
    if len(centroids) == 1:
        return torch.ones(1, dtype=torch.int32, device=centroids.device)
    directions = functional.normalize(centroids.double().cpu() + 1e-12).numpy()
    groups = hierarchy.fcluster(hierarchy.linkage(directions, "average", "cosine"), 1 - _ALIKE, "distance")
    return torch.from_numpy(groups).to(centroids.device)
