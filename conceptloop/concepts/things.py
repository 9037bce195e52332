"""Finds the regions in a set of pictures, with nobody's help."""

from typing import NamedTuple

import torch
from torch import Tensor

from conceptloop.concepts.kmeans import kmeans, membership
from conceptloop.concepts.regions import Regions, Scaling, Sight
from conceptloop.progress import Progress, silent
from conceptloop.reliance import edits
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches

PICTURES = 128  # are enough to find them in
_CELLS = 8000  # drawn from them all
_WIDEST = 384  # channels of a layer. One with more is projected at random, to bound time and memory.
_SAME_COLOUR = 0.05
_DIRECTIONS = 24
_RIDGE = 3  # times the mean variance of what is unwanted in a direction
_SIDES = 30  # how much more a difference between the picture's sides is unwanted than the others
_REGIONS = 14


class _Drawn(NamedTuple):
    """Descriptors `[N, C]` of drawn cells. Their last four channels say where they lie."""

    cells: Tensor
    alike: Tensor  # for each, the mean of the cells that are like it
    coloured: Tensor  # of those with its colour, anywhere in its picture
    pictures: Tensor  # of its whole picture


def find_regions(
    model: Classifier,
    sample: Dataset,
    sight: Sight,
    generator: torch.Generator,
    *,
    count: int | None = None,
    first: int = 1,
    progress: Progress = silent,
) -> Regions:
    """Up to `count` regions in what the sample's masks leave free, with ids from `first`.

    Call it inside `fast_passes`.
    """
    drawn, channels = _draw(model, sample, sight, generator, progress)
    scaling, places = Scaling.of(drawn.cells, channels, place_say=0), drawn.cells[:, -4:-2]
    narrowings = [_narrowing(width, generator) for width in channels]

    def narrowed(points: Tensor) -> Tensor:
        parts = zip(scaling(points).split(channels, 1), narrowings, strict=True)
        return torch.cat([part @ narrowing for part, narrowing in parts], 1)

    directions = torch.block_diag(*narrowings) @ _directions(_Drawn(*map(narrowed, drawn)), places)
    points, count = scaling(drawn.cells) @ directions, count or _REGIONS
    centroids = kmeans(points, 2 * count, generator)
    concepts = first + _merge(centroids, membership(points, centroids), places, count)
    bias = centroids.square().sum(1) / -2
    # In logits, a cell's cluster usually leads the next by a half, so the cells alike can overrule it.
    leads = (points @ centroids.T + bias).topk(min(2, len(centroids))).values
    unit = 2 * (leads[:, 0] - leads[:, -1]).mean().clamp(min=1e-6)
    return scaling.regions(sight, centroids @ directions.T / unit, bias / unit, concepts)


def _draw(
    model: Classifier, sample: Dataset, sight: Sight, generator: torch.Generator, progress: Progress
) -> tuple[_Drawn, list[int]]:
    """Also gives the number of channels in each part of a descriptor."""
    found = []
    for _, batch in batches(sample, model.device, progress):
        cells, parts, likeness = sight.describe(model, batch.pictures)
        points, free = torch.cat(parts, 2), cells.mean(~edits.grow(batch.masks > 0, edits.rim(sample.size)))
        each = min(points.shape[1] // 2 + 1, _CELLS // len(sample))
        chosen = torch.multinomial(free**4 + 1e-9, each, generator=generator)[..., None]
        apart = torch.cdist(cells.colours.take_along_dim(chosen, 1), cells.colours) / _SAME_COLOUR
        means = likeness.take_along_dim(chosen, 1), (apart.square() / -2).softmax(2)
        whole = points.mean(1, keepdim=True).expand(-1, each, -1)
        found.append((points.take_along_dim(chosen, 1), *(weights @ points for weights in means), whole))
    drawn = _Drawn(*(torch.cat(column).flatten(0, 1) for column in zip(*found, strict=True)))
    return drawn, [part.shape[2] for part in parts]


def _narrowing(channels: int, generator: torch.Generator) -> Tensor:
    if channels <= _WIDEST:
        return torch.eye(channels, device=generator.device)
    return torch.randn(channels, _WIDEST, generator=generator, device=generator.device) / _WIDEST**0.5


def _directions(drawn: _Drawn, places: Tensor) -> Tensor:
    """`[C, directions]` in which the things in one picture differ: a generalised eigenproblem.

    Wanted is what differs between a picture's colours. Unwanted is what differs between cells that look
    alike, which is detail; between whole pictures, which is mostly their class; and between a picture's
    sides, which a network knows from its padding. Clusters of plain descriptors follow all three.
    """
    x, y = places.T
    sides = torch.stack([x, y, x * y, x * x - y * y, x**3, y**3, x * y * y, x * x * y], 1)
    by_side = torch.linalg.qr(sides - sides.mean(0)).Q.T @ drawn.cells
    wanted, detail = drawn.coloured - drawn.pictures, drawn.cells - drawn.alike
    unwanted = detail.T @ detail + drawn.pictures.T @ drawn.pictures
    unwanted.diagonal().add_(_RIDGE * unwanted.diagonal().mean() + 1e-6)
    root = torch.linalg.cholesky((unwanted + _SIDES * by_side.T @ by_side).double())
    half = torch.linalg.solve_triangular(root, (wanted.T @ wanted).double(), upper=False)
    worth, vectors = torch.linalg.eigh(torch.linalg.solve_triangular(root, half.T, upper=False).float())
    best = vectors[:, -_DIRECTIONS:] * worth[-_DIRECTIONS:].clamp(min=0).sqrt() * len(places) ** 0.5
    return torch.linalg.solve_triangular(root.T.float(), best, upper=True)


def _merge(centroids: Tensor, members: Tensor, places: Tensor, count: int) -> Tensor:
    """A number from 0 for each cluster, by Ward's rule. Central and outer clusters are kept apart."""
    sizes, outwards = members.sum(0), places.square().sum(1)
    outwards = members.T @ (outwards / outwards.std()) / sizes
    spread = torch.cdist(centroids, centroids).square().mean().sqrt().clamp(min=1e-9)
    centres = torch.cat([centroids / spread, 2**0.5 * outwards[:, None]], 1)
    groups = torch.arange(len(centres), device=centres.device)
    for left in range(len(centres), count, -1):
        shares = (groups == torch.arange(left, device=groups.device)[:, None]) * sizes
        totals = shares.sum(1, keepdim=True)
        means = shares @ centres / totals
        costs = torch.cdist(means, means).square() / (1 / totals + 1 / totals.T)
        one, other = divmod(int(costs.fill_diagonal_(torch.inf).argmin()), left)
        groups = groups.where(groups != other, one).unique(return_inverse=True)[1]
    return groups
