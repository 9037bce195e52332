"""JPEG compression. The profile says how strongly a picture's steps line up on each possible grid of blocks.

A photo is compressed at its own size and resized afterwards, so its blocks may be from 2.5 to 16 pixels wide.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.conditions.filters import BLOCK, block_dct, inverse_block_dct
from conceptloop.conditions.probe import STEP, WORST, Aspect, Probe, joined, luma, split, stored, uniform
from conceptloop.runtime.passes import Size

# The quantisation steps at quality 50, from tables K.1 and K.2 of ITU-T T.81.
_LUMA = """
16 11 10 16 24 40 51 61  12 12 14 19 26 58 60 55  14 13 16 24 40 57 69 56  14 17 22 29 51 87 80 62
18 22 37 56 68 109 103 77  24 35 55 64 81 104 113 92  49 64 78 87 103 121 120 101  72 92 95 98 112 100 103 99
"""
_CHROMA = "17 18 24 47 99 99 99 99  18 21 26 66 99 99 99 99  24 26 56 99 99 99 99 99  47 66" + " 99" * 38
_MILDEST, _HARSHEST = 0.1, 16.0  # factors on the steps: qualities 95 and 3
_CHROMA_SCALE = 0.64  # between those of Cr and Cb
_MIDDLE = 128 * STEP
_TRIED = 8  # pictures on which the factor is searched


class Compression(Probe):
    aspects = (Aspect("less compressed", "more compressed", 0.04),)
    fragile = True
    size: Size  # at which the worst training photos were compressed
    factor: float
    clean: Tensor  # the level below which a picture is not one of those

    def measure(self, pictures: Tensor) -> Tensor:
        light = luma(pictures)[:, 0]
        return torch.cat([_lined_up(light.mT), _lined_up(light)], 1)

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles.topk(2).values.mean(1, keepdim=True)  # one for each direction

    def reaches(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.levels(target) >= self.levels(source))[:, 0]

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        if torch.equal(source, target):
            return pictures
        size, factor = self._imitate(pictures, target.mean(0))
        return _compressed(pictures, size, pictures.new_full((len(pictures), 1, 1, 1), factor))

    def fitted(self, parts: Sequence[Tensor], gap: Tensor) -> Self:
        probe, pictures = super().fitted(parts, gap), torch.cat(list(parts))
        order = self.levels(probe.seen)[:, 0].argsort()
        worst = order[-math.ceil(2.5 * WORST * len(order)) :]
        probe.size, rough = self._imitate(
            pictures[order[: len(order) // 2 + 1].flip(0)], probe.seen[worst].mean(0)
        )
        probe.factor = _factor_of(pictures[worst[:_TRIED]], probe.size, rough)
        probe.clean = 0.5 * self.levels(probe.seen[worst].mean(0, keepdim=True))[0, 0]
        return probe

    def even_out(self, pictures: Tensor) -> Tensor:
        """Leaves a compressed picture as it is, since compressing twice shows."""
        level = self.levels(self.measure(pictures))[..., None, None]
        compressed = _compressed(pictures, self.size, self.factor * uniform(pictures, 0.95, 1.05))
        return torch.where(level < self.clean, compressed, pictures)

    def spread(self, pictures: Tensor) -> Tensor:
        """On a shifted grid the blocks' edges are small coefficients. Drops those, adds other detail."""
        light = luma(pictures)
        limit = self.factor * 6 * STEP * (torch.arange(64, device=light.device) > 0)
        smooth = torch.zeros_like(light)
        for shift in (2, 4, 6):
            blocks = block_dct(light, shift)
            smooth += inverse_block_dct(blocks * (blocks.abs() >= limit), light, shift) / 3
        donors = self.donors(len(light))
        detail = donors - functional.avg_pool2d(donors, 3, 1, 1, count_include_pad=False)
        share = uniform(pictures, -0.5, 2).clamp(0, 1)
        return (pictures + share * (smooth - light) + uniform(light, -0.3, 1).clamp(min=0) * detail).clamp_(
            0, 1
        )

    def _imitate(self, pictures: Tensor, target: Tensor) -> tuple[Size, float]:
        """The size and the factor that give clean pictures the profile `target`."""
        sides = [_source_sides(side) for side in pictures.shape[2:]]
        down, across = (int(part.argmax()) for part in target.split([len(options) for options in sides]))
        size, grid = (sides[0][down], sides[1][across]), [down, len(sides[0]) + across]
        low, high, tried = _MILDEST, _HARSHEST, pictures[:_TRIED]
        for _ in range(6):
            middle = math.sqrt(low * high)
            result = self.measure(_compressed(tried, size, tried.new_full((len(tried), 1, 1, 1), middle)))
            low, high = (middle, high) if result[:, grid].mean() < target[grid].mean() else (low, middle)
        return size, math.sqrt(low * high)


def _factor_of(pictures: Tensor, size: Size, rough: float) -> float:
    """The factor near `rough` on whose steps the coarsest coefficients lie.

    Blocks show more on a smooth scene, so `rough` is off where the classes differ. A model would see it.
    """
    coarsest = [1, BLOCK, BLOCK + 1]
    units = block_dct(_resized(luma(pictures), size))[..., coarsest] / (
        STEP * _tables(pictures.device)[0, coarsest]
    )
    factors = rough * torch.logspace(-1.3, 1, 48, base=2, device=pictures.device)
    steps = units.flatten().abs() / factors[:, None]
    counted = (steps > 0.5) & (steps < 3.5)
    return float(factors[((2 * math.pi * steps).cos() * counted).sum(1).div(counted.sum(1) + 10).argmax()])


def _source_sides(side: int) -> list[int]:
    return sorted({side, *range(side // 8 * 4 + 4, int(3.2 * side) + 1, 4)})


def _lined_up(light: Tensor) -> Tensor:
    steps = light.diff(dim=2).abs_().clamp_(max=8 * STEP).mean(1)  # a real edge counts no more than a block's
    around = functional.avg_pool1d(functional.pad(steps[:, None], (2, 2), "replicate"), 5, 1)[:, 0]
    return ((steps - around) / (around + STEP / 2)) @ _combs(light.shape[2], light.device).T


@cache
def _combs(side: int, device: torch.device) -> Tensor:
    """For each size of the source, weights on the gaps between pixels where its blocks meet."""
    period = BLOCK * side / torch.tensor(_source_sides(side))[:, None]
    offset = (torch.arange(1, side) + period / 2) % period - period / 2
    teeth = (1 - offset.abs()).clamp(min=0)
    return (functional.normalize(teeth - teeth.mean(1, keepdim=True)) / math.sqrt(side)).to(device)


@cache
def _tables(device: torch.device) -> Tensor:
    return torch.tensor([[float(step) for step in table.split()] for table in (_LUMA, _CHROMA)]).to(device)


def _compressed(pictures: Tensor, size: Size, factor: Tensor) -> Tensor:
    """As a baseline JPEG of that size with halved colour would be. torchvision's needs the CPU."""

    def coded(planes: Tensor, coded_size: Size, table: Tensor) -> Tensor:
        resized, steps = _resized(planes, coded_size), (factor[..., None] * table).clamp(1, 255) * STEP
        rounded = inverse_block_dct(block_dct(resized).div_(steps).round_().mul_(steps), resized)
        return _resized(rounded, (pictures.shape[2], pictures.shape[3]))

    (light, colours), tables = split(pictures), _tables(pictures.device)
    light = coded(light - _MIDDLE, size, tables[0]) + _MIDDLE
    colours = coded(colours * _CHROMA_SCALE, ((size[0] + 1) // 2, (size[1] + 1) // 2), tables[1])
    return stored(joined(light, colours / _CHROMA_SCALE))


def _resized(planes: Tensor, size: Size) -> Tensor:
    return (
        planes
        if planes.shape[2:] == size
        else functional.interpolate(planes, size, mode="bilinear", antialias=True)
    )
