"""Regions: large things, such as grass, a lung or a bench, told apart by a network's deep maps."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.cells import Cells, agree
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.layers import PIXELS, tapped
from conceptloop.runtime.classifier import Classifier

_SAYS = (0.5, 0.8, 1.0, 0.6)  # of the deepest layers. The last one mostly tells the class.
_COLOUR_SAY = 0.25  # next to a layer. With more, regions are bands of colour.


@dataclass(frozen=True)
class Sight:
    """The maps that tell regions apart: of the user's model's `layers`, or of the general network."""

    layers: list[str]
    general: GeneralNetwork | None = None

    @classmethod
    def of(cls, layers: list[str], general: GeneralNetwork | None) -> "Sight":
        return (
            cls([], general) if general else cls([name for name in layers if name != PIXELS][-len(_SAYS) :])
        )

    @contextmanager
    def watching(self, model: Classifier, pictures: Tensor) -> Iterator[dict[int, Tensor]]:
        """Collects the maps during the caller's pass over `pictures`, which only `layers` need.

        Each pixel's vector has unit length: how strongly a network answers says little of what it sees.
        """
        with tapped(model, self.layers, pictures, lambda _, grid: _unit(grid)) as maps:
            yield maps
        if self.general:
            maps[0] = _unit(self.general.read(pictures))

    def maps(self, model: Classifier, pictures: Tensor) -> dict[int, Tensor]:
        with self.watching(model, pictures) as maps, torch.no_grad():
            if self.layers:
                model(pictures)
        return maps

    def describe(self, model: Classifier, pictures: Tensor) -> tuple[Cells, list[Tensor], Tensor]:
        """The cells, their descriptors `[B, cells, C]` in parts, and their likeness."""
        maps, cells = self.maps(model, pictures), Cells.of(pictures)
        parts = [*(cells.read(maps[index]) for index in range(len(maps))), cells.colours, _places(cells)]
        return cells, parts, cells.likeness(maps[0])


@dataclass(frozen=True)
class Scaling:
    """Centres the joined parts of descriptors, and gives each part its say."""

    channels: list[int]
    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, points: Tensor, channels: list[int], *, place_say: float) -> "Scaling":
        variances, mean = torch.var_mean(points, 0, correction=0)
        maps = len(channels) - 2
        says = [*(_SAYS[-maps:] if maps > 1 else [1.0]), _COLOUR_SAY, place_say]
        scales = [
            (say / part.sum().sqrt().clamp(min=0.02)).expand(len(part))
            for say, part in zip(says, variances.split(channels), strict=True)
        ]
        return cls(channels, mean, torch.cat(scales))

    def __call__(self, points: Tensor) -> Tensor:
        return (points - self.mean) * self.scale

    def regions(self, sight: Sight, weights: Tensor, bias: Tensor, concepts: Tensor) -> "Regions":
        """The regions whose logits are `self(points) @ weights.T + bias`."""
        raw = weights * self.scale
        return Regions(sight, list(raw.split(self.channels, 1)), bias - raw @ self.mean, concepts.byte())


@dataclass(frozen=True)
class Regions:
    """Linear logits of a cell's descriptor. Cells alike agree, and then each pixel follows its cells."""

    sight: Sight
    weights: list[Tensor]  # [scores, channels] for each map, for the colours and for the place
    bias: Tensor  # [scores]
    concepts: Tensor  # uint8 [scores]; scores may share a concept

    def to(self, device: torch.device) -> "Regions":
        weights = [weight.to(device) for weight in self.weights]
        return replace(self, weights=weights, bias=self.bias.to(device), concepts=self.concepts.to(device))

    def label(self, maps: dict[int, Tensor], pictures: Tensor) -> Tensor:
        """The masks, uint8 `[B, 1, H, W]`, from what `sight.watching` collected."""
        cells = Cells.of(pictures)
        *of_maps, of_colours, of_places = self.weights
        scores = self.bias + cells.colours @ of_colours.T + _places(cells) @ of_places.T
        for index, weights in enumerate(of_maps):
            scores += cells.read((maps[index].permute(0, 2, 3, 1) @ weights.T).permute(0, 3, 1, 2))
        concepts, of_score = self.concepts.unique(return_inverse=True)
        best = scores.new_empty(*scores.shape[:2], len(concepts))
        best.scatter_reduce_(2, of_score.expand_as(scores), scores, "amax", include_self=False)
        return concepts.take(cells.paint(agree(best, cells.likeness(maps[0]))))

    def to_tensors(self) -> dict[str, Tensor]:
        layers = torch.tensor(list(json.dumps(self.sight.layers).encode()), dtype=torch.uint8)
        tensors = {"layers": layers, "bias": self.bias, "concepts": self.concepts}
        return tensors | {f"weights.{index}": weights for index, weights in enumerate(self.weights)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], general: GeneralNetwork) -> "Regions":
        layers = json.loads(tensors["layers"].numpy().tobytes())
        weights = [tensors[f"weights.{index}"] for index in range(max(1, len(layers)) + 2)]
        return cls(Sight(layers, None if layers else general), weights, tensors["bias"], tensors["concepts"])


def _unit(grid: Tensor) -> Tensor:
    pixels = grid.permute(0, 2, 3, 1)
    return functional.normalize(pixels, dim=3).permute(0, 3, 1, 2)


def _places(cells: Cells) -> Tensor:
    """With their squares, so that a linear score can prefer the middle."""
    return torch.cat([cells.places, cells.places.square()], 2)
