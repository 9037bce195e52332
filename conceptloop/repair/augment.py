"""Small random moves of a batch, with its masks."""

import math

import torch
from torch.nn import functional

from conceptloop.runtime.data import Batch

_SHIFT = 0.04  # of the picture's side
_ZOOM = 0.05
_TURN = math.radians(15)


def augment(batch: Batch, *, flips: bool) -> Batch:
    """Shifts, zooms and tilts each picture too little to change a label.

    `flips` adds mirroring and, for square pictures, quarter turns. Those can change a label: think of text.
    """
    count, _, height, width = batch.pictures.shape
    device = batch.pictures.device
    across, down, zoom, turn, mirror, flip, transpose = 2 * torch.rand(7, count, device=device) - 1
    # Resampling blurs, and a model that has seen only blurred pictures takes sharp grain for defects.
    # So every fourth picture moves by whole pixels only.
    resampled = torch.arange(count, device=device) % 4 > 0
    scale, angle = 1 + _ZOOM * zoom * resampled, _TURN * turn * resampled
    cos, sin = scale * angle.cos(), scale * angle.sin()
    first = torch.stack([cos, -sin * height / width, (_SHIFT * width * across).round() * 2 / width], 1)
    second = torch.stack([sin * width / height, cos, (_SHIFT * height * down).round() * 2 / height], 1)
    if flips:
        first, second = first * mirror.sign()[:, None], second * flip.sign()[:, None]
        if height == width:
            swapped = transpose[:, None] > 0
            first, second = torch.where(swapped, second, first), torch.where(swapped, first, second)
    theta = torch.stack([first, second], 1)
    xs = (torch.arange(width, device=device) * 2 + 1) / width - 1
    ys = (torch.arange(height, device=device) * 2 + 1) / height - 1
    x, y, shift = theta[:, None, None].unbind(-1)
    grid = x * xs[:, None] + (y * ys[:, None, None] + shift)
    pictures = functional.grid_sample(batch.pictures, grid, padding_mode="border", align_corners=False)
    masks = functional.grid_sample(batch.masks.float(), grid, "nearest", "border", align_corners=False)
    return Batch(pictures, batch.labels, masks.byte())
