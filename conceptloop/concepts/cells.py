"""Cells: a picture cut into a few hundred pieces that end where its colours change.

A network's deep maps know what lies where, but only roughly. Deciding cell by cell, and letting cells that
look alike agree, gives regions whose edges follow the picture.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.layers import colours
from conceptloop.runtime.passes import Size

_ALONG = 23  # cells along the side of a square picture
_TONE = 0.035  # the difference in colour that counts as much as half a cell's width
_ROUNDS = 2
# Cells are alike within these differences: in colour, in place as a share of the picture, and in texture as
# a share of the picture's own variety.
_ALIKE_COLOUR, _ALIKE_PLACE, _ALIKE_TEXTURE = 0.08, 0.12, 0.7
_SAY = 3  # of the cells alike, in logits
_VOTES = 5


@dataclass(frozen=True)
class Cells:
    """Soft SLIC superpixels. Each starts as a tile of a grid, and takes pixels from the nine tiles around."""

    size: Size
    step: int  # a tile's side
    around: Tensor  # [tiles, 9]: the cells that a tile's pixels may belong to
    shares: Tensor  # [B, tiles, 9, step²]: how much each pixel belongs to each of those
    colours: Tensor  # [B, cells, 3]
    places: Tensor  # [B, cells, 2]: across and down, from -1 to 1

    @classmethod
    def of(cls, pictures: Tensor) -> "Cells":
        size, device = (pictures.shape[2], pictures.shape[3]), pictures.device
        step = max(2, round((size[0] * size[1]) ** 0.5 / _ALONG))
        rows, columns = _grid(size, step)
        numbers = torch.arange(rows * columns, device=device).view(1, 1, rows, columns).float()
        around = functional.unfold(functional.pad(numbers, (1, 1, 1, 1), mode="replicate"), 3)[0].T.long()

        tones = colours(pictures)
        tones = (tones + functional.avg_pool2d(tones, 3, 1, 1, count_include_pad=False)) / 2
        units = pictures.new_tensor([_TONE, _TONE / 1.5, _TONE / 1.5, step / 2, step / 2, 1])
        down, across = (torch.arange(length, device=device) + 0.5 for length in size)
        where = torch.stack(torch.broadcast_tensors(across, down[:, None], torch.ones_like(across)))[None]
        pixels = torch.cat([_tiles(tones, step), _tiles(where, step).expand(len(tones), -1, -1, -1)], 2)
        pixels /= units[:, None]
        centres = start = pixels.mean(3)
        for _ in range(_ROUNDS):
            # Half the squared distance, but for a term that all nine have: the last row of `pixels` is 1.
            linear = torch.cat([centres[..., :5], centres[..., :5].square().sum(2, keepdim=True) / -2], 2)
            shares = (linear[:, around] @ pixels).softmax(2)
            sums = (start * 1e-3).index_add_(1, around.flatten(), (shares @ pixels.mT).flatten(1, 2))
            centres = sums / sums[..., 5:]
        places = centres[..., 3:5] * step / pictures.new_tensor(size[::-1]) - 1
        return cls(size, step, around, shares, centres[..., :3] * _TONE, places)

    def read(self, grid: Tensor) -> Tensor:
        """A map `[B, C, h, w]` at the cells' centres, `[B, cells, C]`."""
        read = functional.grid_sample(grid, self.places[:, None], padding_mode="border", align_corners=False)
        return read[:, :, 0].mT

    def mean(self, pixels: Tensor) -> Tensor:
        """The mean of `[B, 1, H, W]` in each cell, `[B, cells]`."""
        tiles = _tiles(torch.cat([pixels.float(), torch.ones_like(pixels).float()], 1), self.step)
        sums = (tiles.mean(3) * 1e-3).index_add_(
            1, self.around.flatten(), (self.shares @ tiles.mT).flatten(1, 2)
        )
        return sums[..., 0] / sums[..., 1]

    def likeness(self, texture: Tensor) -> Tensor:
        """`[B, cells, cells]`, each row adding up to 1. `texture` is a network's finest map."""
        texture = self.read(texture)
        texture = texture - texture.mean(1, keepdim=True)
        texture /= _ALIKE_TEXTURE * texture.square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt() + 1e-6
        looks = torch.cat([self.colours / _ALIKE_COLOUR, self.places / (2 * _ALIKE_PLACE), texture], 2)
        return torch.baddbmm(looks.square().sum(2)[:, None] / -2, looks, looks.mT).softmax(2)

    def paint(self, chances: Tensor) -> Tensor:
        """For the cells' `chances` `[B, cells, K]`, each pixel's likeliest of the K, `[B, 1, H, W]`."""
        best = (self.shares.mT @ chances[:, self.around]).max(3).indices
        rows, columns = _grid(self.size, self.step)
        tiles = best.view(-1, rows, columns, self.step, self.step).transpose(2, 3)
        return tiles.reshape(-1, 1, rows * self.step, columns * self.step)[
            ..., : self.size[0], : self.size[1]
        ]


def agree(scores: Tensor, likeness: Tensor) -> Tensor:
    """Chances `[B, cells, K]` from logits, once cells alike have had their say: a CRF's mean field."""
    chances = scores.softmax(2)
    for _ in range(_VOTES):
        chances = torch.baddbmm(scores, likeness, chances, alpha=_SAY).softmax(2)
    return chances


def _grid(size: Size, step: int) -> Size:
    return -(-size[0] // step), -(-size[1] // step)


def _tiles(pixels: Tensor, step: int) -> Tensor:
    """`[B, C, H, W]` as `[B, tiles, C, step²]`."""
    count, channels, height, width = pixels.shape
    rows, columns = _grid((height, width), step)
    padded = functional.pad(pixels, (0, columns * step - width, 0, rows * step - height), mode="replicate")
    tiles = padded.reshape(count, channels, rows, step, columns, step).permute(0, 2, 4, 1, 3, 5)
    return tiles.reshape(count, rows * columns, channels, step * step)
