"""Brightness and contrast: two sides of one tone curve. The profile is the picture's quantiles.

Exposure, an offset and gamma all brighten a photo, and each leaves another histogram. A curve through the
quantiles covers all of them.
"""

import torch
from torch import Tensor

from conceptloop.conditions.probe import STEP, WORST, Aspect, Probe, thinned

_KNOTS = 17


class _Tone(Probe):
    def measure(self, pictures: Tensor) -> Tensor:
        values = thinned(pictures).flatten(1).sort().values
        shares = torch.linspace(0.005, 0.995, _KNOTS, device=values.device)
        return values[:, (shares * values.shape[1]).long()]

    def even_out(self, pictures: Tensor) -> Tensor:
        # Burnt highlights stay flat under any curve. If many photos have them, all pictures get them.
        burnt = self.seen < STEP, self.seen > 1 - STEP
        black, white = ((flat.float().mean(0) > WORST).sum() for flat in burnt)
        knots = (
            torch.arange(_KNOTS, device=pictures.device).clamp(black - 1, _KNOTS - white).clamp(0, _KNOTS - 1)
        )
        grain = STEP * (torch.rand_like(pictures[:, :1]) - 0.5)  # hides the steps of a stretched photo
        return _curve(pictures + grain, self.measure(pictures), self.draw(len(pictures))[:, knots])


class Brightness(_Tone):
    aspects = (Aspect("darker", "brighter", 0.02),)

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles.mean(1, keepdim=True)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        change = target - source
        mean = change.mean(1, keepdim=True)
        along = (change * mean.sign()).clamp(min=0)  # what goes the other way is contrast
        return _curve(pictures, source, source + mean * along / along.mean(1, keepdim=True).clamp(min=1e-6))


class Contrast(_Tone):
    aspects = (Aspect("lower in contrast", "higher in contrast", 0.012),)

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles.std(1, keepdim=True)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return _curve(pictures, source, target - (target - source).mean(1, keepdim=True))


def _curve(pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """Maps the values `source` to `target`, and those between them linearly."""
    shades = torch.linspace(0, 1, 256, device=pictures.device).repeat(len(pictures), 1)
    upper = torch.searchsorted(source.contiguous(), shades).clamp(1, _KNOTS - 1)
    start, end = source.gather(1, upper - 1), source.gather(1, upper)
    share = ((shades - start) / (end - start).clamp(min=STEP)).clamp(0, 1)
    beyond = shades - shades.clamp(source[:, :1], source[:, -1:])
    table = target.gather(1, upper - 1).lerp(target.gather(1, upper), share) + beyond
    place = (pictures * 255).clamp(0, 254.999).flatten(1)
    below = place.long()
    return (
        table.gather(1, below).lerp(table[:, 1:].gather(1, below), place.frac()).view_as(pictures).clamp(0, 1)
    )
