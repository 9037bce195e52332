"""k-means on the device that holds the points."""

import torch
from torch import Tensor

_CANDIDATES = 6
_ROUNDS = 25


def kmeans(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Up to `count` centroids: greedy k-means++, then Lloyd's rounds. One that wins no point is dropped."""
    centroids = _seed(points, count, generator)
    for _ in range(_ROUNDS):
        members = membership(points, centroids)
        sizes = members.sum(0)[:, None]
        centroids = torch.where(sizes > 0, members.T @ points / sizes.clamp(min=1), centroids)
    return centroids[membership(points, centroids).sum(0) > 0]


def membership(points: Tensor, centroids: Tensor) -> Tensor:
    """One-hot `[points, centroids]`: the nearest centroid of each point."""
    nearest = (points @ centroids.T - centroids.square().sum(1) / 2).argmax(1, keepdim=True)
    return (nearest == torch.arange(len(centroids), device=points.device)).float()


def _seed(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    norms = torch.linalg.vector_norm(points, dim=1).square()
    nearest = norms.clone()  # the first centroid is the origin: the mean of standardised points
    chosen = [torch.zeros_like(points[0])]
    for _ in range(count - 1):
        tried = torch.multinomial(nearest + 1e-12, _CANDIDATES, replacement=True, generator=generator)
        distances = (norms[:, None] - points @ (2 * points[tried]).T + norms[tried]).clamp(min=0)
        distances = torch.minimum(distances, nearest[:, None])
        best = distances.sum(0).argmin()
        nearest = distances[:, best]
        chosen.append(points[tried[best]])
    return torch.stack(chosen)
