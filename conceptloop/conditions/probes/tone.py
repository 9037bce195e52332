"""Brightness and contrast: two sides of one tone curve. The profile is the picture's quantiles.

Exposure, an offset and gamma all brighten a photo, and each leaves another histogram. A curve through the
quantiles covers all of them.
"""

import torch
from torch import Tensor

from conceptloop.conditions.probe import Aspect, Probe, draw

_KNOTS = 17
_STEP = 1 / 255


class _Tone(Probe):
    def measure(self, pictures: Tensor) -> Tensor:
        stride = max(1, min(pictures.shape[2:]) // 32)
        values = pictures[:, :, ::stride, ::stride].flatten(1).sort().values
        return values[
            :, (torch.linspace(0.005, 0.995, _KNOTS, device=values.device) * values.shape[1]).long()
        ]

    def vary(self, pictures: Tensor, seen: Tensor) -> Tensor:
        target = draw(seen, len(pictures))
        # Burnt highlights stay flat under any curve. If many photos have them, all pictures get them.
        black, white = ((flat.float().mean(0) > 0.15).sum() for flat in (seen < _STEP, seen > 1 - _STEP))
        knots = torch.arange(_KNOTS, device=seen.device).clamp(black - 1, _KNOTS - white)
        grain = _STEP * (torch.rand_like(pictures[:, :1]) - 0.5)  # hides the steps of a stretched photo
        return _curve(pictures + grain, self.measure(pictures), target[:, knots])


class Brightness(_Tone):
    aspects = (Aspect("brightness", "darker", "brighter", 0.02),)

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles.mean(1, keepdim=True)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        change = target - source
        mean = change.mean(1, keepdim=True)
        along = (change * mean.sign()).clamp(min=0)  # what goes the other way is contrast
        return _curve(pictures, source, source + mean * along / along.mean(1, keepdim=True).clamp(min=1e-6))


class Contrast(_Tone):
    aspects = (Aspect("contrast", "lower in contrast", "higher in contrast", 0.012),)

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles.std(1, keepdim=True)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return _curve(pictures, source, target - (target - source).mean(1, keepdim=True))


def _curve(pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Maps the values `source` to `target`, and those between them linearly."""
    shades = torch.linspace(0, 1, 256, device=pictures.device).repeat(len(pictures), 1)
    upper = torch.searchsorted(source.contiguous(), shades).clamp(1, _KNOTS - 1)
    start, end = source.gather(1, upper - 1), source.gather(1, upper)
    share = ((shades - start) / (end - start).clamp(min=_STEP)).clamp(0, 1)
    beyond = shades - shades.clamp(source[:, :1], source[:, -1:])
    table = target.gather(1, upper - 1).lerp(target.gather(1, upper), share) + beyond
    place = (pictures * 255).clamp(0, 254.999).flatten(1)
    below = place.long()
    return (
        table.gather(1, below).lerp(table[:, 1:].gather(1, below), place.frac()).view_as(pictures).clamp(0, 1)
    )
