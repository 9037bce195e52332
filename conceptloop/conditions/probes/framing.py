"""Framing: a plain margin, and how large and how wide the scene is inside it.

The profile is the margin at the top, bottom, left and right; its colour times its width, so that photos
without one do not count in an average; the log of how far the scene's edges lie from the middle; and, for
each side, how much black lies around the scene with no straight edge, as around an X-ray or in an eyepiece.
"""

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.conditions.filters import resampler
from conceptloop.conditions.probe import WORST, Aspect, Probe, luma, uniform

_MARGINS, _COLOUR, _EXTENT, _BLACK = slice(4), slice(4, 7), slice(7, 9), slice(9, 13)
_DARK = 0.15  # counts as black
_WIDEST = 0.3  # margin, as a share of the side
_PLAIN = 0.04  # the most that a margin's pixels differ from its colour, on average
_MOST_ZOOM = 0.4  # as a log
_THUMBNAIL = 32


class Framing(Probe):
    aspects = (
        Aspect("closer to the edge", "set in a wider margin", 0.004),
        Aspect("taken from further away", "taken from closer", 0.03),
        Aspect("narrower", "more stretched in width", 0.04),
    )

    def measure(self, pictures: Tensor) -> Tensor:
        widths, colours = zip(*(_margin(pictures, side) for side in range(4)), strict=True)
        margins = torch.stack(widths, 1)
        colour = (torch.stack(colours, 1) * margins[..., None]).sum(1)
        scene = _scene(pictures, margins)
        black = torch.stack([run.mean((1, 2)) for run in _black_runs(scene)], 1).clamp(max=_WIDEST / 2)
        return torch.cat([margins, colour, _extents(scene), black], 1)

    def levels(self, profiles: Tensor) -> Tensor:
        down, across = profiles[:, _EXTENT].unbind(1)
        margin = (profiles[:, _MARGINS] + profiles[:, _BLACK]).mean(1)
        return torch.stack([margin, (down + across) / 2, across - down], 1)

    def move(self, pictures: Tensor, source: Tensor, target: Tensor) -> Tensor:
        # A photo's own margin is cut off exactly: what a class's average left of it would still be one.
        present = self.measure(pictures)
        stays = (source == target).all(1, keepdim=True)
        wanted = target[:, _MARGINS] + (target - source)[:, _BLACK].clamp(min=0)
        margins = torch.where(stays, present[:, _MARGINS], wanted)
        zoom = _zoom_for(pictures, present, (target - source)[:, _EXTENT])
        moved = _reframed(pictures, present[:, _MARGINS], margins, zoom)
        return _bordered(moved, margins, _colour(torch.where(stays, present, target)))

    def even_out(self, pictures: Tensor) -> Tensor:
        """Cuts the margin off, and crops to the closest framing, at the detail of the smallest scene."""
        present, worst = self.measure(pictures), self.seen.quantile(1 - WORST, 0)
        short = (self.seen[:, _EXTENT].quantile(0.75, 0) - present[:, _EXTENT]).clamp(min=0)
        # A crop can cut a defect off, so it goes no further than the classes differ.
        closer = _zoom_for(pictures, present, short.minimum(1.2 * self.gap[_EXTENT].abs()))
        small = worst[_MARGINS] + uniform(present, 0, 0.02)
        # Resizing has blended the margin into the scene's first pixel.
        cut = present[:, _MARGINS] + 1.5 / min(pictures.shape[2:])
        return _reframed(_reframed(pictures, cut, small, closer), small, torch.zeros_like(small))

    def spread(self, pictures: Tensor) -> Tensor:
        donors, kind = self.draw(len(pictures)), uniform(pictures[:, 0, 0], 0, 1)
        # A third of the margins are wider than any that was seen, or of another colour: the next may be too.
        any_margin = uniform(donors, 0, 0.14) + 0.03 * torch.rand_like(donors[:, _MARGINS])
        margins = torch.where(kind < 1 / 3, any_margin, donors[:, _MARGINS])
        colour = torch.where(
            kind < 1 / 9, uniform(donors, 0, 1.2).clamp(max=1), _colour(self.seen.mean(0)[None])
        )
        further = uniform(donors, -0.3, 1.4).clamp(min=0) * self.gap[_EXTENT].abs() + uniform(
            donors, -0.03, 0.06
        )
        moved = _reframed(pictures, torch.zeros_like(margins), margins, -further.clamp(max=_MOST_ZOOM))
        return _bordered(moved, margins, colour)


def _margin(pictures: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Its width and colour. Unlike a plain backdrop, a margin ends at once along most of its length."""
    facing = pictures if side < 2 else pictures.mT
    count, _, depth, length = facing.shape
    reach, stride = max(3, int(_WIDEST * depth)), max(1, length // 32)
    lines = facing[:, :, -reach:, ::stride].flip(2) if side % 2 else facing[:, :, :reach, ::stride]
    colour = lines[:, :, 0].median(2).values
    away = (lines - colour[..., None, None]).abs_().mean(1)
    rough = away[:, 0].mean(1, keepdim=True)
    width = (away.mean(2) <= 2 * rough + 0.01).cumprod(1).sum(1).clamp(max=reach - 2)
    inside = away[torch.arange(count, device=away.device), width + 1]
    ends = (inside > 4 * rough + 0.02).float().mean(1) > 0.45
    return width * (ends & (rough[:, 0] < _PLAIN)) / depth, colour


def _zoom_for(pictures: Tensor, present: Tensor, change: Tensor) -> Tensor:
    """The zoom that changes the extents so. It is more than the change where edges leave the picture."""
    reached = _extents(_scene(pictures, present[:, _MARGINS], change)) - present[:, _EXTENT]
    shortfall = (change * change / (change * reached).clamp(min=1e-6)).clamp(1, 2)
    return (change * shortfall).clamp(-_MOST_ZOOM, _MOST_ZOOM)


def _scene(pictures: Tensor, margins: Tensor, zoom: Tensor | None = None) -> Tensor:
    """A grey thumbnail of what lies inside the margins."""
    size = _THUMBNAIL, _THUMBNAIL
    return _reframed(luma(pictures), margins, torch.zeros_like(margins), zoom, size=size)[:, 0]


def _black_runs(scene: Tensor) -> list[Tensor]:
    """For each side, the pixels that only black separates from it."""
    dark = (scene < _DARK).float()
    return [run for axis in (1, 2) for run in (dark.cumprod(axis), dark.flip(axis).cumprod(axis).flip(axis))]


def _extents(scene: Tensor) -> Tensor:
    """The outline of the black around it is no part of the scene."""
    lit = 1 - functional.max_pool2d(torch.stack(_black_runs(scene)).amax(0), 5, 1, 2)
    distance = torch.linspace(-1, 1, _THUMBNAIL - 1, device=scene.device).abs()
    energies = [
        (view.diff(dim=2).square() * kept[:, :, 1:]).sum(1)
        for view, kept in ((scene.mT, lit.mT), (scene, lit))
    ]
    return (functional.normalize(torch.stack(energies, 1) + 1e-6, p=1, dim=2) @ distance + 1e-3).log()


def _colour(profiles: Tensor) -> Tensor:
    width = (profiles[:, _MARGINS] + profiles[:, _BLACK]).sum(1, keepdim=True)
    return profiles[:, _COLOUR] / width.clamp(min=1e-6)


def _reframed(
    pictures: Tensor,
    source: Tensor,
    target: Tensor,
    zoom: Tensor | None = None,
    *,
    size: tuple[int, int] | None = None,
) -> Tensor:
    """Fits what lies inside the margins `source` into the margins `target`, enlarged by the log `zoom`.

    Beyond the scene, its outermost pixels go on.
    """
    weights = []
    for axis, (side, new_side) in enumerate(zip(pictures.shape[2:], size or pictures.shape[2:], strict=True)):
        (start, end), (new_start, new_end) = (
            ends[:, 2 * axis : 2 * axis + 2].split(1, 1) for ends in (source, target)
        )
        scale = (
            (1 - start - end) / (1 - new_start - new_end) / (1 if zoom is None else zoom[:, axis, None].exp())
        )
        centres = (torch.arange(new_side, device=pictures.device) + 0.5) / new_side
        places = side * ((1 + start - end) / 2 + scale * (centres - (1 + new_start - new_end) / 2))
        places = places.clamp(side * start + 0.5, side * (1 - end) - 0.5)
        weights.append(resampler(places, side, scale * side / new_side)[:, None])
    return (weights[0] @ pictures @ weights[1].mT).clamp_(0, 1)


def _bordered(pictures: Tensor, margins: Tensor, colour: Tensor) -> Tensor:
    inside = []
    for axis, side in enumerate(pictures.shape[2:]):
        centres = (torch.arange(side, device=pictures.device) + 0.5) / side
        inside.append((centres > margins[:, 2 * axis, None]) & (centres < 1 - margins[:, 2 * axis + 1, None]))
    return torch.where(
        inside[0][:, None, :, None] & inside[1][:, None, None], pictures, colour[..., None, None]
    )
