"""What a probe is. The review, the repair and the check all use the same one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from conceptloop.runtime.data import Dataset, batches


@dataclass(frozen=True)
class Aspect:
    """One level that a probe reads, in words that complete "Photos of this class are ..."."""

    name: str
    low: str
    high: str
    visible: float  # the least difference between two classes that is worth a card


class Probe(ABC):
    """Measures one way in which photos are taken, and changes it.

    Pictures are float `[B, 3, H, W]` in 0..1. A *profile* is all that a probe measures in one picture, and
    profiles can be averaged. Nothing here may read from the device or see a label.
    """

    aspects: tuple[Aspect, ...]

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

    def even_out(self, pictures: Tensor, seen: Tensor) -> Tensor:
        """Takes from every picture what the worst of the training photos, with profiles `seen`, have lost.

        Otherwise a picture that still has it would tell its class, whatever `vary` does.
        """
        return pictures

    def vary(self, pictures: Tensor, seen: Tensor) -> Tensor:
        """Moves evened pictures to levels that are drawn from the range of `seen`."""
        return self.move(pictures, self.measure(pictures), draw(seen, len(pictures)))


def profiles_of(probe: Probe, data: Dataset, device: torch.device) -> Tensor:
    return torch.cat([probe.measure(batch.pictures) for _, batch in batches(data, device)])


def draw(seen: Tensor, count: int) -> Tensor:
    """Profiles of random photos, and some between two of them."""
    one, other = seen[torch.randint(len(seen), (2, count), device=seen.device)]
    return one.lerp(other, uniform(one, -0.5, 0.5).clamp(min=0))


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One random number for each row of `like`, shaped to broadcast over it."""
    return low + (high - low) * torch.rand(len(like), *[1] * (like.dim() - 1), device=like.device)


def luma(pictures: Tensor) -> Tensor:
    """`[B, H, W]`, by ITU-R 601."""
    red, green, blue = pictures.unbind(1)
    return 0.299 * red + 0.587 * green + 0.114 * blue
