"""Sharpness. The profile is the log of the power in bands of frequency, over that in the lowest.

The difference between two profiles is then the filter that takes one to the other, whether the blur came from
the focus, from a smoothing camera or from enlarging a small photo.
"""

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.conditions.filters import bands, dct, frequencies, inverse_dct
from conceptloop.conditions.probe import STEP, WORST, Aspect, Probe, luma, stored, uniform

_BANDS = 10
_LOWEST, _HIGHEST = 0.05, 0.5  # cycles per pixel
_ROUNDING = STEP**2 / 12  # the power of the noise that storing a picture adds
_LOST = 1.6  # a band in which the blurred class has this much less power, as a log, has a fifth left


class Sharpness(Probe):
    aspects = (Aspect("more blurred", "sharper", 0.2),)

    def measure(self, pictures: Tensor) -> Tensor:
        frequency = frequencies(pictures.shape[2:], pictures)
        weights = (bands(frequency, _LOWEST, _HIGHEST, _BANDS) * (frequency > _LOWEST / 2)).flatten(1)
        power = dct(luma(pictures)).square_().flatten(1) @ weights.T / weights.sum(1).clamp(min=1e-6)
        logs = (power - _ROUNDING).clamp(min=_ROUNDING / 4).log()
        return logs - logs[:, :1]

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles[:, 2:6].mean(1, keepdim=True)  # above these, noise has more power than the scene

    def reaches(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.levels(target) <= self.levels(source))[:, 0]

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return stored(_filtered(pictures, ((target - source) / 2).cummin(1).values.exp()))

    def even_out(self, pictures: Tensor) -> Tensor:
        """Keeps the bands that survive the blur, at a drawn strength, and fills the others with stand-ins.

        What a blurred photo has in those comes from its camera or its enlarging, which no filter imitates.
        One stand-in is another picture's fine detail, real or not. The other comes from steepened edges.
        """
        lost = (self.gap.cummax(0).values > _LOST).float()
        lost[-1] = 1  # whatever the gap says, since noise may have filled it
        blurred = self.move(pictures, self.measure(pictures), self.seen.quantile(WORST, 0))
        gain = ((self.draw(len(pictures)) - self.measure(blurred)) / 2).clamp(-_LOST, _LOST)
        kept = _filtered(blurred, gain.exp() * (1 - lost))
        other = self.donors(len(pictures)) * uniform(pictures, -0.5, 1.5).clamp(0, 1)
        stand_ins = other + _steepened(luma(kept)) * uniform(pictures, -0.3, 1.3).clamp(min=0)
        return stored(kept + _filtered(stand_ins, lost.expand_as(gain)))


def _steepened(light: Tensor) -> Tensor:
    """Each pixel goes towards the darkest or the brightest one around it, whichever is nearer."""
    high, low = (sign * functional.max_pool2d(sign * light, 3, 1, 1) for sign in (1, -1))
    return low + (high - low) * torch.sigmoid(10 * ((light - low) / (high - low + 1e-6) - 0.5))


def _filtered(pictures: Tensor, gain: Tensor) -> Tensor:
    weights = bands(frequencies(pictures.shape[2:], pictures), _LOWEST, _HIGHEST, _BANDS)
    return inverse_dct(dct(pictures) * torch.tensordot(gain, weights, 1)[:, None])
