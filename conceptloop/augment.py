"""Small random moves of a batch, with its masks."""

import math

import torch
from torch.nn import functional

from conceptloop.data import Batch

_SHIFT = 0.04  # of the picture's side
_ZOOM = 0.05
_TURN = math.radians(10)
_LIGHT = 0.0


def augment(batch: Batch, *, flips: bool) -> Batch:
    """Shifts, zooms and tilts each picture too little to change a label.

    `flips` adds mirroring and, for square pictures, quarter turns. Those can change a label: think of text.
    """
    count, _, height, width = batch.pictures.shape
    across, down, zoom, turn, mirror, flip, transpose, gain, offset = (
        torch.rand(9, count, device=batch.pictures.device) * 2 - 1
    )
    cos, sin = (1 + _ZOOM * zoom) * (_TURN * turn).cos(), (1 + _ZOOM * zoom) * (_TURN * turn).sin()
    first = torch.stack([cos, -sin * height / width, 2 * _SHIFT * across], 1)
    second = torch.stack([sin * width / height, cos, 2 * _SHIFT * down], 1)
    if flips:
        first, second = first * mirror.sign()[:, None], second * flip.sign()[:, None]
        if height == width:
            swapped = transpose[:, None] > 0
            first, second = torch.where(swapped, second, first), torch.where(swapped, first, second)
    theta = torch.stack([first, second], 1)
    xs = (torch.arange(width, device=theta.device) * 2 + 1) / width - 1
    ys = (torch.arange(height, device=theta.device) * 2 + 1) / height - 1
    x, y, shift = theta[:, None, None].unbind(-1)
    grid = x * xs[:, None] + (y * ys[:, None, None] + shift)
    pictures = functional.grid_sample(batch.pictures, grid, padding_mode="border", align_corners=False)
    if _LIGHT:
        pictures = (
            pictures * (1 + _LIGHT * gain).view(-1, 1, 1, 1) + (_LIGHT / 2 * offset).view(-1, 1, 1, 1)
        ).clamp(0, 1)
    masks = functional.grid_sample(batch.masks.float(), grid, "nearest", "border", align_corners=False)
    return Batch(pictures, batch.labels, masks.byte())
