"""Finds the regions in a set of pictures, with nobody's help."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptloop.concepts.kmeans import kmeans, membership
from conceptloop.concepts.regions import Regions, Scaling, Sight
from conceptloop.progress import Progress, silent
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches

_PICTURES = 128
_CELLS = 10_000  # drawn from them all
_WIDEST = 384  # channels of a layer. One with more is projected at random, to bound time and memory.
_DIRECTIONS = 24
_RIDGE = 3  # times the mean variance of what is unwanted in a direction
_CLUSTERS = 24
_REGIONS = 12


@dataclass(frozen=True)
class _Drawn:
    """Descriptors `[N, C]` of drawn cells."""

    cells: Tensor
    alike: Tensor  # for each, the mean of the cells that are like it
    partners: Tensor  # one of those
    pictures: Tensor  # the mean of its picture
    channels: list[int]


def find_regions(
    model: Classifier,
    data: Dataset,
    sight: Sight,
    generator: torch.Generator,
    *,
    count: int | None = None,
    first: int = 1,
    progress: Progress = silent,
) -> Regions:
    """Up to `count` regions, with ids from `first`. Call it inside `fast_passes`."""
    drawn = _draw(model, data.sample(_PICTURES, generator.initial_seed()), sight, generator, progress)
    scaling = Scaling.of(drawn.cells, drawn.channels, place_say=0)
    narrow = torch.block_diag(*(_narrowing(channels, generator) for channels in drawn.channels))
    wide = max(drawn.channels) > _WIDEST
    cells, alike, pictures = (
        scaling(part) @ narrow if wide else scaling(part)
        for part in (drawn.cells, drawn.alike, drawn.pictures)
    )
    directions = narrow @ _directions(cells, alike, pictures)
    points, partners = (scaling(part) @ directions for part in (drawn.cells, drawn.partners))

    centroids = kmeans(points, max(_CLUSTERS, 2 * (count or 0)), generator)
    contacts = membership(points, centroids).T @ membership(partners, centroids)
    concepts = first + torch.from_numpy(_merge(contacts.cpu().numpy(), count or _REGIONS))
    bias = centroids.square().sum(1) / -2
    # In logits, a cell's cluster usually leads the next by one.
    leads = (points @ centroids.T + bias).topk(min(2, len(centroids))).values
    unit = (leads[:, 0] - leads[:, -1]).mean().clamp(min=1e-6)
    return scaling.regions(sight, centroids @ directions.T / unit, bias / unit, concepts.to(model.device))


def _draw(
    model: Classifier, sample: Dataset, sight: Sight, generator: torch.Generator, progress: Progress
) -> _Drawn:
    found = []
    for _, batch in batches(sample, model.device, progress):
        _, parts, likeness = sight.describe(model, batch.pictures)
        cells = torch.cat(parts, 2)
        each = min(cells.shape[1], _CELLS // len(sample))
        chosen = torch.multinomial(torch.ones_like(cells[..., 0]), each, generator=generator)[..., None]
        likeness = likeness.take_along_dim(chosen, 1)
        others = likeness.scatter(2, chosen, 1e-3).flatten(0, 1)
        partners = torch.multinomial(others, 1, generator=generator).view_as(chosen)
        means = cells.mean(1, keepdim=True).expand(-1, each, -1)
        found.append(
            (cells.take_along_dim(chosen, 1), likeness @ cells, cells.take_along_dim(partners, 1), means)
        )
    cells, alike, partners, means = (torch.cat(column).flatten(0, 1) for column in zip(*found, strict=True))
    return _Drawn(cells, alike, partners, means, [part.shape[2] for part in parts])


def _narrowing(channels: int, generator: torch.Generator) -> Tensor:
    if channels <= _WIDEST:
        return torch.eye(channels, device=generator.device)
    return torch.randn(channels, _WIDEST, generator=generator, device=generator.device) / _WIDEST**0.5


def _directions(cells: Tensor, alike: Tensor, pictures: Tensor) -> Tensor:
    """`[C, directions]` in which the things in one picture differ: a generalised eigenproblem.

    Unwanted is what differs between cells that look alike, which is detail, and between whole pictures,
    which is mostly their class. Clusters of plain descriptors follow both, across the edges of things.
    """
    wanted, detail = alike - pictures, cells - alike
    unwanted = (detail.T @ detail + pictures.T @ pictures) / len(cells)
    unwanted.diagonal().add_(_RIDGE * unwanted.diagonal().mean() + 1e-9)
    root = torch.linalg.cholesky(unwanted)
    half = torch.linalg.solve_triangular(root, wanted.T @ wanted / len(cells), upper=False)
    _, vectors = torch.linalg.eigh(torch.linalg.solve_triangular(root, half.T, upper=False))
    return torch.linalg.solve_triangular(root.T, vectors[:, -_DIRECTIONS:], upper=True)


def _merge(contacts: np.ndarray, count: int) -> np.ndarray:
    """A number from 0 for each cluster. Those that often meet with no edge between them are one thing."""
    groups = np.arange(len(contacts))
    while len(names := np.unique(groups)) > count:
        members = (groups == names[:, None]).astype(float)
        met = members @ (contacts + contacts.T) @ members.T
        sizes = met.sum(1) + 1e-9
        often = met / np.outer(sizes, sizes)
        np.fill_diagonal(often, -1)
        one, other = np.unravel_index(often.argmax(), often.shape)
        groups[groups == names[other]] = names[one]
    return np.unique(groups, return_inverse=True)[1]
