"""Picture edits on batches. Shapes are fixed and nothing is read back, so a GPU never waits for them.

Pictures are float `[B, 3, H, W]` in 0..1, and regions are bool `[B, 1, H, W]`.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.runtime.passes import Size

_EVEN = 0.03  # neighbouring pixels that differ by less have the same colour
_FLOOD, _FRINGE = 3, 8  # rims
_HUES = 12
_GREY = 0.15  # a pixel with less colour for its brightness has no hue


def region_of(masks: Tensor, concepts: Iterable[int]) -> Tensor:
    region = torch.zeros_like(masks, dtype=torch.bool)
    for concept in concepts:
        region |= masks == concept
    return region


def rim(size: Size) -> int:
    """Pixels by which a mask is grown before an edit, to take in the soft edge of what it covers."""
    return max(1, round(min(size) / 80))


def grow(region: Tensor, pixels: int) -> Tensor:
    for _ in range(pixels):
        for axis in (2, 3):
            length = region.shape[axis] - 1
            grown = region.clone()
            grown.narrow(axis, 1, length).logical_or_(region.narrow(axis, 0, length))
            grown.narrow(axis, 0, length).logical_or_(region.narrow(axis, 1, length))
            region = grown
    return region


def unprotected(masks: Tensor, protected: Iterable[int], marks: Iterable[int]) -> Tensor:
    """The pixels that an edit may change. A mark's soft edge is the mark's, whichever mask it fell to."""
    return ~region_of(masks, protected) | grow(region_of(masks, marks), 1)


def complete(pictures: Tensor, region: Tensor) -> Tensor:
    """The region, flooded a little way over even colour, and with a rim.

    Masks round off corners, and a corner of a sticker that stayed behind would be a shortcut of its own.
    """
    pixels = rim((region.shape[2], region.shape[3]))
    even = {axis: pictures.diff(dim=axis).abs_().amax(1, keepdim=True) < _EVEN for axis in (2, 3)}
    region = region.clone()
    for _ in range(_FLOOD * pixels):
        for axis, joined in even.items():
            first, second = (region.narrow(axis, start, joined.shape[axis]) for start in (0, 1))
            reached = (first | second) & joined
            first |= reached
            second |= reached
    return grow(region, pixels)


def fringe(pictures: Tensor, region: Tensor) -> Tensor:
    """What a background's mask missed: pixels of a hue that is far commoner in it than elsewhere.

    They must lie near it, or near the picture's edge. Grey has no hue, so a grey part stays whole.
    """
    red, green, blue = pictures.split(1, 1)
    across, down = red - green, (red + green) / 2 - blue
    hues = ((torch.atan2(down, across) / (2 * torch.pi) + 0.5) * _HUES).long().clamp(max=_HUES - 1)
    coloured = across.hypot(down) > _GREY * pictures.mean(1, keepdim=True) + _EVEN
    hues, sides = hues.flatten(1), torch.stack([region, ~region]).flatten(2).float()
    counts = sides.new_zeros(2, len(hues), _HUES).scatter_add(
        2, hues.expand(2, -1, -1), sides * coloured.flatten(1)
    )
    inside, outside = counts / sides.sum(2, keepdim=True).clamp(min=1)
    alike = (inside > 2 * outside).gather(1, hues).view_as(region) & coloured
    edge = functional.pad(torch.zeros_like(region[..., 1:-1, 1:-1]), (1, 1, 1, 1), value=True)
    reached = region | (edge & alike)
    for _ in range(_FRINGE * rim((region.shape[2], region.shape[3]))):
        reached = reached | (grow(reached, 1) & alike)
    return reached & ~region


def fill(pictures: Tensor, holes: Tensor) -> Tensor:
    """Fills the holes smoothly from their surroundings, by push-pull interpolation on a pyramid."""
    known = (~holes).float()
    levels = [torch.cat([pictures * known, known], 1)]
    while max(levels[-1].shape[2:]) > 1:
        levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
    colours = (levels[-1][:, :-1] + 5e-7) / (levels[-1][:, -1:] + 1e-6)  # mid-grey if nothing is known
    for level in reversed(levels[1:-1]):
        coarse = functional.interpolate(colours, level.shape[2:], mode="bilinear")
        weight = level[:, -1:]
        colours = torch.lerp(coarse, level[:, :-1] / weight.clamp(min=1e-6), (2 * weight).clamp(max=1))
    return blend(pictures, functional.interpolate(colours, pictures.shape[2:], mode="bilinear"), holes)


def blend(pictures: Tensor, sources: Tensor, alpha: Tensor) -> Tensor:
    """`sources` over `pictures`, where `alpha` is a region or an opacity from 0 to 1."""
    return torch.lerp(pictures, sources, alpha.float())


def blur(pictures: Tensor, radius: int) -> Tensor:
    return functional.avg_pool2d(pictures, 2 * radius + 1, 1, radius, count_include_pad=False)


def contrast(pictures: Tensor, region: Tensor) -> Tensor:
    """How far each pixel of the region stands out from the fill, `[B, 1, H, W]`."""
    return (pictures - fill(pictures, region)).abs().amax(1, keepdim=True)


def matte(donors: Tensor, region: Tensor) -> Tensor:
    """An opacity that keeps, of the region, only what stands out from the donor's own fill."""
    contrasts = contrast(donors, region)
    usual = contrasts.sum((2, 3), keepdim=True) / region.sum((2, 3), keepdim=True).clamp(min=1)
    return (2 * contrasts / usual.clamp(min=1e-3) - 0.5).clamp(0, 1)


def restyle(pictures: Tensor, donors: Tensor) -> Tensor:
    """Gives each picture its donor's mean and contrast in every colour."""
    spread, mean = torch.std_mean(pictures, (2, 3), keepdim=True)
    donor_spread, donor_mean = torch.std_mean(donors, (2, 3), keepdim=True)
    return ((pictures - mean) * (donor_spread / spread.clamp(min=1e-3)) + donor_mean).clamp(0, 1)


def relight(pictures: Tensor, donors: Tensor) -> Tensor:
    """Gives each picture its donor's lowest frequencies: the tint and the lighting."""
    coarse = functional.adaptive_avg_pool2d(donors - pictures, 4)
    return (pictures + functional.interpolate(coarse, pictures.shape[2:], mode="bilinear")).clamp(0, 1)
