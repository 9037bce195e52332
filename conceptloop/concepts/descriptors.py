"""Pixel descriptors, read at chosen points only."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.layers import PIXELS, tapped
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.passes import Size

_COLOUR_SAY = 2  # next to a layer: only the colours know where an edge lies, to the pixel
_COLOUR_FLOOR = 0.04  # least spread of a colour channel: in grey photos the rest is compression noise


def read_maps(model: Classifier, layers: Sequence[str], pictures: Tensor) -> dict[int, Tensor]:
    with tapped(model, layers, pictures, lambda _, grid: grid.clone()) as maps, torch.no_grad():
        model(pictures)
    return maps


def draw_points(
    maps: dict[int, Tensor], odds: Tensor, count: int, generator: torch.Generator
) -> list[Tensor]:
    """The descriptors of `count` pixels a picture, drawn by their `odds`: weights or a region."""
    points = torch.multinomial(odds.flatten(1) + 1e-12, count, replacement=True, generator=generator)
    return read_points(maps, points, (odds.shape[2], odds.shape[3]))


def read_points(maps: dict[int, Tensor], points: Tensor, size: Size) -> list[Tensor]:
    """Per layer `[B * P, channels]`: its bilinearly upsampled map at the flat pixel indices `[B, P]`."""
    height, width = size
    across, down = (points % width + 0.5) / width, (points // width + 0.5) / height
    grid = torch.stack([across, down], -1)[:, None] * 2 - 1
    read = (
        functional.grid_sample(maps[index], grid, padding_mode="border", align_corners=False)
        for index in range(len(maps))
    )
    return [layer[:, :, 0].transpose(1, 2).flatten(0, 1) for layer in read]


@dataclass(frozen=True)
class Descriptors:
    """Standardised descriptors, with what it takes to apply the same scaling to any picture."""

    layers: list[str]
    channels: list[int]
    points: Tensor  # [N, all channels], already `(raw - mean) * scale`
    mean: Tensor
    scale: Tensor

    @classmethod
    def standardise(
        cls, layers: Sequence[str], parts: Sequence[Sequence[Tensor]], *, balance: bool = True
    ) -> "Descriptors":
        """Joins the results of `read_points`.

        `balance` gives each layer the same say, whatever its number of channels. Without it the deepest
        layer decides, and concepts are blobs that only tell the predicted class.
        """
        channels = [layer.shape[1] for layer in parts[0]]
        points = torch.cat([torch.cat(list(part), 1) for part in parts])
        mean = points.mean(0)
        spreads = points.sub_(mean).square().mean(0).sqrt().split(channels)
        scales = []
        for layer, spread in zip(layers, spreads, strict=True):
            floor = _COLOUR_FLOOR if layer == PIXELS else 0.05 * float(spread.mean()) + 1e-12
            say = (_COLOUR_SAY if layer == PIXELS else 1) / len(spread) ** 0.5 if balance else 1
            scales.append(say / spread.clamp(min=floor))
        scale = torch.cat(scales)
        return cls(list(layers), channels, points.mul_(scale), mean, scale)

    def scaled(self, part: Sequence[Tensor]) -> Tensor:
        """Further results of `read_points`, on the same scale."""
        return (torch.cat(list(part), 1) - self.mean) * self.scale

    def detector(self, weights: Tensor, bias: Tensor) -> Segmenter:
        """The segmenter that gives 1 where `points @ weights + bias` is positive, and 0 elsewhere."""
        sides = torch.arange(2, device=weights.device)
        return self.linear(weights * sides[:, None], bias * sides, sides)

    def linear(self, weights: Tensor, bias: Tensor, concepts: Tensor) -> Segmenter:
        """The segmenter whose scores are `points @ weights.T + bias`."""
        raw = weights * self.scale
        return Segmenter(
            self.layers, list(raw.split(self.channels, 1)), bias - raw @ self.mean, concepts.byte(), []
        )

    def nearest(self, centroids: Tensor, concepts: Tensor) -> Segmenter:
        """The segmenter that gives a pixel the concept of its nearest centroid."""
        return self.linear(centroids, -centroids.square().sum(1) / 2, concepts)
