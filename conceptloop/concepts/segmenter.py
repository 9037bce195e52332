"""The frozen result of finding concepts: it gives every pixel of any picture to one of them."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.layers import tapped
from conceptloop.concepts.regions import Regions
from conceptloop.progress import Progress, silent
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.passes import Size, fast_passes

_COARSE = 8  # the stride from which the product is cheaper than upsampling
_REGIONS = "regions."  # before the names of their tensors


@dataclass(frozen=True)
class Segmenter:
    """Linear scores of a pixel's descriptor; the pixel gets the concept id of the highest.

    The nearest centroid maximises `d·c - |c|²/2`, and upsampling is linear. So each layer is projected
    onto the scores at its own resolution and only the scores are upsampled: descriptors are never built.
    Where that gives 0, the pixel gets its region: so a mark lies on top of a larger thing.
    """

    layers: list[str]
    weights: list[Tensor]  # per layer [scores, channels], with the standardisation folded in
    bias: Tensor  # [scores]
    concepts: Tensor  # uint8 [scores]; scores may share a concept
    # The last scores take no part in the contest. Each claims, where it is positive, pixels of this concept.
    within: list[int]
    regions: Regions | None = None

    @classmethod
    def of_regions(cls, regions: Regions) -> "Segmenter":
        return cls([], [], regions.bias[:0], regions.concepts[:0], [], regions)

    @property
    def count(self) -> int:
        return max(self.concepts.tolist() + (self.regions.concepts.tolist() if self.regions else []))

    def to(self, device: torch.device) -> "Segmenter":
        weights, regions = [weight.to(device) for weight in self.weights], self.regions
        tensors = self.bias.to(device), self.concepts.to(device)
        return Segmenter(self.layers, weights, *tensors, self.within, regions and regions.to(device))

    def inverted(self) -> "Segmenter":
        """For a segmenter of one thing: 1 on everything else."""
        regions = self.regions and replace(self.regions, concepts=1 - self.regions.concepts)
        return replace(self, concepts=1 - self.concepts, regions=regions)

    def claiming(self, detector: "Segmenter", within: int) -> "Segmenter":
        """Adds a concept: the pixels with the concept `within` that the detector finds."""
        weights = [
            torch.cat([old, new[-1:]]) for old, new in zip(self.weights, detector.weights, strict=True)
        ]
        bias = torch.cat([self.bias, detector.bias[-1:]])
        concepts = torch.cat([self.concepts, self.concepts.new_tensor([self.count + 1])])
        return replace(self, weights=weights, bias=bias, concepts=concepts, within=[*self.within, within])

    def trimmed(self, detector: "Segmenter", concept: int) -> "Segmenter":
        """Takes from `concept` the pixels that the detector does not find."""
        missed = replace(detector, weights=[-weights for weights in detector.weights], bias=-detector.bias)
        return replace(self.claiming(missed, concept), concepts=functional.pad(self.concepts, (0, 1)))

    def segment(self, model: Classifier, pictures: Tensor) -> Tensor:
        """The masks, uint8 `[B, 1, H, W]`."""
        if self.regions and not self.layers:
            return self.regions.label(self.regions.sight.maps(model, pictures), pictures)
        return self.segment_and_predict(model, pictures)[0]

    def segment_and_predict(self, model: Classifier, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The masks and the model's logits, for one pass."""
        watching: AbstractContextManager[dict[int, Tensor]] = nullcontext({})
        if self.regions:
            watching = self.regions.sight.watching(model, pictures)
        projecting = tapped(model, self.layers, pictures, self.project)
        with projecting as projections, watching as maps, torch.no_grad():
            logits = model(pictures)
        if self.regions and not self.layers:
            return self.regions.label(maps, pictures), logits
        masks = self.label(projections, (pictures.shape[2], pictures.shape[3]))
        if self.regions:
            masks = torch.where(masks > 0, masks, self.regions.label(maps, pictures))
        return masks, logits

    def project(self, layer: int, grid: Tensor) -> Tensor:
        return (grid.permute(0, 2, 3, 1) @ self.weights[layer].T).permute(0, 3, 1, 2)

    def label(self, projections: dict[int, Tensor], size: Size) -> Tensor:
        """The masks without the regions. It overwrites the projections."""
        scores = _upsampled_sum(list(projections.values()), self.bias, size)
        rivals = len(self.concepts) - len(self.within)
        masks = self.concepts.take(scores[..., :rivals].max(-1).indices)
        for score, within in enumerate(self.within, rivals):
            masks = torch.where((masks == within) & (scores[..., score] > 0), self.concepts[score], masks)
        return masks[:, None]

    def label_maps(self, maps: dict[int, Tensor], size: Size) -> Tensor:
        return self.label({layer: self.project(layer, grid) for layer, grid in maps.items()}, size)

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
        if self.regions:
            tensors |= {_REGIONS + name: tensor for name, tensor in self.regions.to_tensors().items()}
        return safetensors.torch.save({name: t.cpu().contiguous().clone() for name, t in tensors.items()})

    @classmethod
    def from_bytes(cls, stored: bytes, general: GeneralNetwork | None = None) -> "Segmenter":
        """`general` is used only if the segmenter was made with the general-purpose network."""
        tensors = safetensors.torch.load(stored)
        layers = json.loads(tensors["layers"].numpy().tobytes())
        weights = [tensors[f"weights.{index}"] for index in range(len(layers))]
        part = {name.removeprefix(_REGIONS): t for name, t in tensors.items() if name.startswith(_REGIONS)}
        regions = Regions.from_tensors(part, general or GeneralNetwork()) if part else None
        return cls(layers, weights, tensors["bias"], tensors["values"], tensors["within"].tolist(), regions)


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
        stretch = torch.cat([functional.interpolate(eye, height, mode="linear") for eye in rows], 1)
        total.flatten(2).baddbmm_(stretch.mT.expand(len(total), -1, -1), widened)
    return total


def _resized(part: Tensor, size: Size) -> Tensor:
    resized = part if part.shape[2:] == size else functional.interpolate(part, size, mode="bilinear")
    return resized.permute(0, 2, 3, 1)
