"""Sharpness. The profile is the log of the power in bands of frequency, over that in the lowest.

The difference between two profiles is then the filter that takes one to the other, whether the blur came from
the focus, from a smoothing camera or from enlarging a small photo.
"""

import torch
from torch import Tensor

from conceptloop.conditions.filters import bands, dct, frequencies, inverse_dct
from conceptloop.conditions.probe import STEP, WORST, Aspect, Probe, luma, stored, uniform

_BANDS = 10
_LOWEST, _HIGHEST = 0.05, 0.5  # cycles per pixel
_ROUNDING = STEP**2 / 12  # the power of the noise that storing a picture adds
_MOST_GAIN = 2.5  # as a log


class Sharpness(Probe):
    aspects = (Aspect("more blurred", "sharper", 0.2),)

    def measure(self, pictures: Tensor) -> Tensor:
        frequency = frequencies(*pictures.shape[2:], pictures)
        weights = (bands(frequency, _LOWEST, _HIGHEST, _BANDS) * (frequency > _LOWEST / 2)).flatten(1)
        power = dct(luma(pictures)).square_().flatten(1) @ weights.T / weights.sum(1).clamp(min=1e-6)
        logs = (power - _ROUNDING).clamp(min=_ROUNDING / 4).log()
        return logs - logs[:, :1]

    def levels(self, profiles: Tensor) -> Tensor:
        return profiles[:, 2:6].mean(1, keepdim=True)  # above these, noise has more power than the scene

    def reaches(self, source: Tensor, target: Tensor) -> Tensor:
        return (self.levels(target) <= self.levels(source))[:, 0]

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return stored(_filtered(pictures, ((target - source) / 2).cummin(1).values))

    def even_out(self, pictures: Tensor) -> Tensor:
        return self.move(pictures, self.measure(pictures), self.seen.quantile(WORST, 0))

    def spread(self, pictures: Tensor) -> Tensor:
        # The sharp end is where the model learned its shortcut, so it is drawn more often.
        one, other = self.draw(len(pictures)), self.draw(len(pictures))
        target = torch.where(self.levels(one) > self.levels(other), one, other)
        grainy = pictures + STEP * uniform(pictures, 0, 0.4) * torch.randn_like(pictures[:, :1])
        gain = ((target - self.measure(grainy)) / 2).clamp(max=_MOST_GAIN)
        light = luma(grainy)  # sharpened colours would be only noise
        return (grainy - light + _filtered(light, gain)).clamp_(0, 1)


def _filtered(pictures: Tensor, log_gain: Tensor) -> Tensor:
    weights = bands(frequencies(*pictures.shape[2:], pictures), _LOWEST, _HIGHEST, _BANDS)
    return inverse_dct(dct(pictures) * torch.tensordot(log_gain, weights, 1).exp_()[:, None])
