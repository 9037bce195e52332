"""Noise. The profile is its power in three bands of frequency, in grey and in colour.

It is read from the median over small blocks, which edges and defects hardly move.
"""

import math

import torch
from torch import Tensor

from conceptloop.conditions.filters import (
    BLOCK,
    bands,
    block_dct,
    frequencies,
    inverse_block_dct,
    inverse_dct,
)
from conceptloop.conditions.probe import WORST, Aspect, Probe, stored, uniform

_BANDS = 3
_LOWEST, _HIGHEST = 0.3, 0.55  # cycles per pixel; below, the scene has more power than any noise
_MOST = 3  # times the power by which the classes differ
_BLOCKS = 10  # along each side are enough to measure it
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


class Noise(Probe):
    aspects = (Aspect("less grainy", "grainier", 0.002),)

    def measure(self, pictures: Tensor) -> Tensor:
        stride = max(1, min(pictures.shape[2:]) // (BLOCK * _BLOCKS))
        blocks = block_dct(_opponents(pictures))[:, :, ::stride, ::stride].flatten(2, 3)
        frequency = frequencies((BLOCK, BLOCK), pictures).flatten()
        weights = bands(frequency, _LOWEST, _HIGHEST, _BANDS) * (frequency > 0.25)
        power = blocks.square().median(2).values @ weights.T / weights.sum(1) / _MEDIAN_SQUARE
        return torch.cat([power[:, 0], power[:, 1:].mean(1)], 1)

    def levels(self, profiles: Tensor) -> Tensor:
        """The standard deviation in a colour channel, at the finest grain."""
        return ((profiles[:, _BANDS - 1, None] + 2 * profiles[:, -1:]) / 3).sqrt()

    def reaches(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.levels(target) >= self.levels(source))[:, 0]

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        weights = bands(frequencies(pictures.shape[2:], pictures), _LOWEST, _HIGHEST, _BANDS)
        deviation = torch.tensordot(_by_channel((target - source).clamp(min=0)), weights, 1).sqrt_()
        return stored(pictures + _opponents(inverse_dct(deviation * torch.randn_like(pictures))))

    def even_out(self, pictures: Tensor) -> Tensor:
        """Only the finest band says how much is missing: in one picture, the others also hold the scene."""
        worst = self.levels(self.seen).square().quantile(1 - 2 * WORST)
        short = (worst - self.levels(self.measure(pictures)).square()).clamp(min=0)
        noise = self.gap.clamp(min=1e-9)[None]
        added = noise * (short / self.levels(noise).square()).clamp(max=_MOST)
        return self.move(pictures, torch.zeros_like(added), added)

    def spread(self, pictures: Tensor) -> Tensor:
        """Drops the coefficients of small blocks that noise can explain, on two grids."""
        power = _by_channel(self.seen.quantile(1 - WORST, 0)[None]).mean(2)[..., None, None, None]
        limit = (
            power.sqrt()
            * uniform(pictures, 2.2, 3.2)[..., None]
            * (torch.arange(64, device=power.device) > 0)
        )
        opponents, smooth = _opponents(pictures), torch.zeros_like(pictures)
        for shift in (0, BLOCK // 2):
            blocks = block_dct(opponents, shift)
            smooth += inverse_block_dct(blocks * (blocks.abs() >= limit), pictures, shift) / 2
        return pictures.lerp(_opponents(smooth), uniform(pictures, -0.4, 1.6).clamp(0, 1)).clamp_(0, 1)


def _opponents(pictures: Tensor) -> Tensor:
    """Grey and two colour differences. The map is orthogonal and its own inverse (Hartley's)."""
    angles = 2 * math.pi / 3 * torch.outer(*[torch.arange(3, device=pictures.device)] * 2)
    return (((angles.cos() + angles.sin()) / math.sqrt(3)) @ pictures.flatten(2)).view_as(pictures)


def _by_channel(profiles: Tensor) -> Tensor:
    grey, colour = profiles.chunk(2, 1)
    return torch.stack([grey, colour, colour], 1)
