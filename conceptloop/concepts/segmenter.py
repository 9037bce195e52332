"""The frozen result of finding concepts: it gives every pixel of any picture to one of them."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.layers import tapped
from conceptloop.progress import Progress, silent
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.passes import Size, fast_passes

_COARSE = 8  # the stride from which the product is cheaper than upsampling


@dataclass(frozen=True)
class Segmenter:
    """Linear scores of a pixel's descriptor; the pixel gets the concept id of the highest.

    The nearest centroid maximises `d·c - |c|²/2`, and upsampling is linear. So each layer is projected
    onto the scores at its own resolution and only the scores are upsampled: descriptors are never built.
    """

    layers: list[str]
    weights: list[Tensor]  # per layer [scores, channels], with the standardisation folded in
    bias: Tensor  # [scores]
    concepts: Tensor  # uint8 [scores]; scores may share a concept
    # The last scores take no part in the contest. Each claims, where it is positive, pixels of this concept.
    within: list[int]

    @property
    def count(self) -> int:
        return int(self.concepts.max())

    def to(self, device: torch.device) -> "Segmenter":
        weights = [weight.to(device) for weight in self.weights]
        return Segmenter(self.layers, weights, self.bias.to(device), self.concepts.to(device), self.within)

    def claiming(self, detector: "Segmenter", within: int) -> "Segmenter":
        """Adds a concept: the pixels with the concept `within` that the detector finds."""
        weights = [
            torch.cat([own, new[-1:]]) for own, new in zip(self.weights, detector.weights, strict=True)
        ]
        bias = torch.cat([self.bias, detector.bias[-1:]])
        concepts = torch.cat([self.concepts, self.concepts.new_tensor([self.count + 1])])
        return Segmenter(self.layers, weights, bias, concepts, [*self.within, within])

    def projecting(self, model: Classifier, pictures: Tensor) -> AbstractContextManager[dict[int, Tensor]]:
        """Collects, during the caller's pass over `pictures`, the projections that `label` takes."""
        return tapped(model, self.layers, pictures, self.project)

    def project(self, layer: int, grid: Tensor) -> Tensor:
        return (grid.permute(0, 2, 3, 1) @ self.weights[layer].T).permute(0, 3, 1, 2)

    def label(self, projections: dict[int, Tensor], size: Size) -> Tensor:
        """The masks, uint8 `[B, 1, H, W]`. It overwrites the projections."""
        scores = _upsampled_sum(list(projections.values()), self.bias, size)
        rivals = len(self.concepts) - len(self.within)
        masks = self.concepts.take(scores[..., :rivals].max(-1).indices)
        for score, within in enumerate(self.within, rivals):
            masks = torch.where((masks == within) & (scores[..., score] > 0), self.concepts[score], masks)
        return masks[:, None]

    def label_maps(self, maps: dict[int, Tensor], size: Size) -> Tensor:
        return self.label({layer: self.project(layer, grid) for layer, grid in maps.items()}, size)

    def segment(self, model: Classifier, pictures: Tensor) -> Tensor:
        with self.projecting(model, pictures) as projections, torch.no_grad():
            model(pictures)
        return self.label(projections, (pictures.shape[2], pictures.shape[3]))

    def masks(self, model: Classifier, data: Dataset, progress: Progress = silent) -> Iterator[np.ndarray]:
        """The masks of all of `data`, in order, a batch `[B, H, W]` at a time, for one forward pass each."""
        segmenter = self.to(model.device)
        with fast_passes(model, data.size, exact=True):
            for _, batch in batches(data, model.device, progress):
                yield segmenter.segment(model, batch.pictures)[:, 0].cpu().numpy()

    def to_bytes(self) -> bytes:
        layers = torch.tensor(list(json.dumps(self.layers).encode()), dtype=torch.uint8)
        within = torch.tensor(self.within, dtype=torch.uint8)
        tensors = {"layers": layers, "bias": self.bias, "values": self.concepts, "within": within}
        tensors |= {f"weights.{index}": weight for index, weight in enumerate(self.weights)}
        return safetensors.torch.save({name: t.cpu().contiguous().clone() for name, t in tensors.items()})

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Segmenter":
        tensors = safetensors.torch.load(stored)
        layers = json.loads(tensors["layers"].numpy().tobytes())
        weights = [tensors[f"weights.{index}"] for index in range(len(layers))]
        return cls(layers, weights, tensors["bias"], tensors["values"], tensors["within"].tolist())


def _upsampled_sum(parts: list[Tensor], bias: Tensor, size: Size) -> Tensor:
    """`[B, H, W, scores]`. The time goes into writing maps of this size, so few are written.

    Coarse maps are only widened. One matrix product then stretches them all in height and adds them.
    """
    height, width = size
    finest, *others = parts = sorted(parts, key=lambda part: -part.shape[2])
    parts[-1] += bias.view(-1, 1, 1)
    coarse = [part for part in others if part.shape[2] * _COARSE <= height]
    total = _resized(finest, size).contiguous()
    for part in others[: len(others) - len(coarse)]:
        total += _resized(part, size)
    if coarse:
        widened = torch.cat([_resized(part, (part.shape[2], width)).flatten(2) for part in coarse], 1)
        rows = (torch.eye(part.shape[2], dtype=bias.dtype, device=bias.device)[None] for part in coarse)
        stretch = torch.cat([functional.interpolate(own, height, mode="linear") for own in rows], 1)
        total.flatten(2).baddbmm_(stretch.mT.expand(len(total), -1, -1), widened)
    return total


def _resized(part: Tensor, size: Size) -> Tensor:
    resized = part if part.shape[2:] == size else functional.interpolate(part, size, mode="bilinear")
    return resized.permute(0, 2, 3, 1)
