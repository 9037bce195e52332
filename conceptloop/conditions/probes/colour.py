"""Colour: a cast over the whole picture, and how strong its other colours are.

The cast is a line: how the red and blue differences from luma grow with luma. A white balance gives it a
slope and a veil an offset. The profile is the line's two ends, and the spread of the colours around it.
"""

import torch
from torch import Tensor

from conceptloop.conditions.probe import STEP, WORST, Aspect, Probe, joined, split, thinned, uniform

_GREY = STEP / 2  # the spread that rounding leaves
_STRONGEST = 4  # factor on the colours


class Colour(Probe):
    aspects = (
        Aspect("bluer", "warmer in colour", 0.012),
        Aspect("greener", "more purple", 0.012),
        Aspect("paler in colour", "stronger in colour", 0.012),
    )

    def measure(self, pictures: Tensor) -> Tensor:
        light, colours = (values.flatten(2) for values in split(thinned(pictures)))
        centred = light - light.mean(2, keepdim=True)
        slope = (centred * colours).mean(2, keepdim=True) / (centred.square().mean(2, keepdim=True) + 1e-3)
        black = (colours - slope * light).mean(2, keepdim=True)
        spread = (colours - black - slope * light).abs().mean(1).median(1).values
        return torch.cat([black[..., 0], (black + slope)[..., 0], spread[:, None]], 1)

    def levels(self, profiles: Tensor) -> Tensor:
        red, blue = ((profiles[:, :2] + profiles[:, 2:4]) / 2).unbind(1)
        return torch.stack([red - blue, red + blue, profiles[:, 4]], 1)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        light, colours = split(pictures)
        source, target = source[..., None, None], target[..., None, None]
        strength = ((target[:, 4:] + 1e-4) / (source[:, 4:] + 1e-4)).clamp(max=_STRONGEST)
        return joined(light, (colours - _cast(source, light)) * strength + _cast(target, light)).clamp_(0, 1)

    def even_out(self, pictures: Tensor) -> Tensor:
        target = self.draw(len(pictures))
        target[:, 4] *= self.seen[:, 4].quantile(WORST) > _GREY  # nothing can colour a grey photo
        # A cast also adds or takes light, and how much cannot be measured.
        moved = self.move(pictures, self.measure(pictures), target)
        return moved.mul_(uniform(moved, 0.85, 1.15)).add_(uniform(moved, -0.05, 0.05)).clamp_(0, 1)


def _cast(profiles: Tensor, light: Tensor) -> Tensor:
    return profiles[:, :2] + (profiles[:, 2:4] - profiles[:, :2]) * light
