"""What a probe is. The review, the repair and the check all use the same one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from conceptloop.runtime.data import Dataset, batches

STEP = 1 / 255  # between two shades of a stored picture
WORST = 0.1  # the share of the training photos that may have lost more than `even_out` takes


@dataclass(frozen=True)
class Aspect:
    """One level that a probe reads. `low` and `high` complete "Photos of this class are ..."."""

    low: str
    high: str
    visible: float  # the least difference between two classes that is worth a card


class Probe(ABC):
    """Measures one way in which photos are taken, and changes it.

    Pictures are float `[B, 3, H, W]` in 0..1. A *profile* is all that a probe measures in one picture, and
    profiles can be averaged. `measure`, `even_out` and `spread` run at every step of a repair, so they read
    nothing back from the device.
    """

    aspects: tuple[Aspect, ...]
    fragile = False  # nearly any edit wipes out what it measures, so to do that explains nothing
    # Once `fitted`:
    seen: Tensor  # the profiles of training pictures
    gap: Tensor  # between the usual profiles of the two classes that differ most
    greys: Tensor  # the training pictures' luma

    @abstractmethod
    def measure(self, pictures: Tensor) -> Tensor:
        """The profiles, `[B, K]`."""

    @abstractmethod
    def levels(self, profiles: Tensor) -> Tensor:
        """`[B, aspects]`."""

    @abstractmethod
    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """The change that turns photos with the profiles `source` into ones with the profiles `target`."""

    def reaches(self, source: Tensor, target: Tensor) -> Tensor:
        """Whether `move` can do that, `[B]`. It cannot bring back what a photo has lost."""
        return torch.ones(len(source), dtype=torch.bool, device=source.device)

    def fitted(self, parts: Sequence[Tensor], gap: Tensor) -> Self:
        """A copy that knows the levels of these batches of training pictures."""
        probe = copy.copy(self)
        probe.seen, probe.gap = torch.cat([self.measure(part) for part in parts]), gap
        probe.greys = torch.cat([luma(part) for part in parts])
        return probe

    def even_out(self, pictures: Tensor) -> Tensor:
        """Leaves nothing that tells at which level a picture was.

        Where photos lose something, as to blur, all must lose it: one that still had it would tell its class.
        """
        return self.move(pictures, self.measure(pictures), self.draw(len(pictures)))

    def spread(self, pictures: Tensor) -> Tensor:
        """Takes evened pictures back towards the levels that they lost, each by a random amount."""
        return pictures

    def draw(self, count: int) -> Tensor:
        """Profiles of random training pictures, half of them part of the way to another."""
        one, other = self.seen[torch.randint(len(self.seen), (2, count), device=self.seen.device)]
        return one.lerp(other, uniform(one, -0.5, 0.5).clamp(min=0))

    def donors(self, count: int) -> Tensor:
        """Random training pictures, in grey. The batch's own would not do: it may hold one class only."""
        return self.greys[torch.randint(len(self.greys), (count,), device=self.greys.device)]


def profiles_of(probe: Probe, data: Dataset, device: torch.device) -> Tensor:
    return torch.cat([probe.measure(batch.pictures) for _, batch in batches(data, device)])


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One random number for each row of `like`, shaped to broadcast over it."""
    return low + (high - low) * torch.rand(len(like), *[1] * (like.dim() - 1), device=like.device)


def luma(pictures: Tensor) -> Tensor:
    """`[B, 1, H, W]`, by ITU-R 601."""
    red, green, blue = pictures.split(1, 1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def split(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Luma, and how far red and blue are from it."""
    light = luma(pictures)
    return light, pictures[:, ::2] - light


def joined(light: Tensor, colours: Tensor) -> Tensor:
    red, blue = colours.split(1, 1)
    return light + torch.cat([red, -(0.299 * red + 0.114 * blue) / 0.587, blue], 1)


def thinned(pictures: Tensor) -> Tensor:
    """About a thousand pixels of each picture."""
    stride = max(1, min(pictures.shape[2:]) // 32)
    return pictures[:, :, ::stride, ::stride]


def stored(pictures: Tensor) -> Tensor:
    """Rounded to the shades that a file can hold, as every real photo is."""
    return (pictures * 255).round_().clamp_(0, 255).div_(255)
