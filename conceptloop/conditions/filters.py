"""Cosine transforms and resampling as matrix products, so that each picture can have its own filter."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

BLOCK = 8


def dct(values: Tensor) -> Tensor:
    """The orthonormal DCT-II over the last two axes. Unlike an FFT, it sees no edge at the rim."""
    return _cosines(values.shape[-2], values) @ values @ _cosines(values.shape[-1], values).T


def inverse_dct(values: Tensor) -> Tensor:
    return _cosines(values.shape[-2], values).T @ values @ _cosines(values.shape[-1], values)


def block_dct(pictures: Tensor, shift: int = 0) -> Tensor:
    """`[B, C, rows, columns, 64]`, for blocks whose grid begins `shift` pixels before the picture."""
    height, width = pictures.shape[2:]
    padding = (shift, -(width + shift) % BLOCK, shift, -(height + shift) % BLOCK)
    blocks = functional.pad(pictures, padding, "replicate").unfold(2, BLOCK, BLOCK).unfold(3, BLOCK, BLOCK)
    return blocks.flatten(4) @ _block_cosines(pictures).T


def inverse_block_dct(blocks: Tensor, like: Tensor, shift: int = 0) -> Tensor:
    pixels = (blocks @ _block_cosines(blocks)).unflatten(4, (BLOCK, BLOCK)).transpose(3, 4)
    return pixels.flatten(4).flatten(2, 3)[:, :, shift : shift + like.shape[2], shift : shift + like.shape[3]]


def frequencies(size: Sequence[int], like: Tensor) -> Tensor:
    """Of each coefficient, in cycles per pixel."""
    down, across = (torch.arange(side, device=like.device) / (2 * side) for side in size)
    return torch.hypot(down[:, None], across)


def bands(frequency: Tensor, first: float, last: float, count: int) -> Tensor:
    """`[count, ...]` weights that add up to one, and blend between evenly spaced frequencies."""
    place = ((frequency - first) / (last - first)).clamp(0, 1) * (count - 1)
    centres = torch.arange(count, device=frequency.device).view(-1, *[1] * frequency.dim())
    return (1 - (place - centres).abs()).clamp(min=0)


def resampler(places: Tensor, side: int, step: Tensor) -> Tensor:
    """`[B, outputs, side]` weights that read a line at `places`, which are `step` pixels apart.

    It is Pillow's bicubic filter, which widens when it shrinks.
    """
    distance = (places[:, :, None] - torch.arange(side, device=places.device) - 0.5).abs_()
    x = distance.div_(step.clamp(min=1)[:, :, None]).clamp_(max=2)
    weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2)
    return weights / weights.sum(2, keepdim=True)


def _cosines(side: int, like: Tensor) -> Tensor:
    index = torch.arange(side, device=like.device)
    matrix = torch.cos(math.pi / side * index[:, None] * (index + 0.5)) * math.sqrt(2 / side)
    matrix[0] /= math.sqrt(2)
    return matrix


def _block_cosines(like: Tensor) -> Tensor:
    return torch.kron(_cosines(BLOCK, like), _cosines(BLOCK, like))
