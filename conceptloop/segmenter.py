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

from conceptloop.classifier import Classifier
from conceptloop.data import Dataset, batches
from conceptloop.layers import tapped
from conceptloop.passes import Size, tuned
from conceptloop.progress import Progress, silent


@dataclass(frozen=True)
class Segmenter:
    """Linear scores of a pixel's descriptor; the pixel gets the mask value of the highest.

    The nearest centroid maximises `d·c - |c|²/2`, and upsampling is linear. So each layer is projected
    onto the scores at its own resolution and only the scores are upsampled: descriptors are never built.
    """

    layers: list[str]
    weights: list[Tensor]  # per layer [scores, channels], with the standardisation folded in
    bias: Tensor  # [scores]
    values: Tensor  # uint8 [scores]; scores may share a value

    @property
    def count(self) -> int:
        return int(self.values.max())

    def to(self, device: torch.device) -> "Segmenter":
        weights = [weight.to(device) for weight in self.weights]
        return Segmenter(self.layers, weights, self.bias.to(device), self.values.to(device))

    def projecting(self, model: Classifier, pictures: Tensor) -> AbstractContextManager[dict[int, Tensor]]:
        """Collects, during the caller's pass over `pictures`, the projections that `label` takes."""

        def project(index: int, grid: Tensor) -> Tensor:
            return (grid.permute(0, 2, 3, 1) @ self.weights[index].T).permute(0, 3, 1, 2)

        return tapped(model, self.layers, pictures, project)

    def label(self, projections: dict[int, Tensor], size: Size) -> Tensor:
        """The masks, uint8 `[B, 1, H, W]`."""
        scores = None
        for part in projections.values():
            if part.shape[2:] != size:
                part = functional.interpolate(part, size, mode="bilinear")
            scores = part + self.bias.view(-1, 1, 1) if scores is None else scores.add_(part)
        assert scores is not None
        return self.values[scores.permute(0, 2, 3, 1).max(-1).indices][:, None]

    def segment(self, model: Classifier, pictures: Tensor) -> Tensor:
        with self.projecting(model, pictures) as projections, torch.no_grad():
            model(pictures)
        return self.label(projections, (pictures.shape[2], pictures.shape[3]))

    def masks(self, model: Classifier, data: Dataset, progress: Progress = silent) -> Iterator[np.ndarray]:
        """The masks of all of `data`, in order, a batch `[B, H, W]` at a time, for one forward pass each."""
        segmenter = self.to(model.device)
        with tuned(model, data.size, exact=True):
            for _, batch in batches(data, model.device, progress):
                yield segmenter.segment(model, batch.pictures)[:, 0].cpu().numpy()

    def to_bytes(self) -> bytes:
        layers = torch.tensor(list(json.dumps(self.layers).encode()), dtype=torch.uint8)
        tensors = {"layers": layers, "bias": self.bias, "values": self.values}
        tensors |= {f"weights.{index}": weight for index, weight in enumerate(self.weights)}
        return safetensors.torch.save({name: t.cpu().contiguous().clone() for name, t in tensors.items()})

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Segmenter":
        tensors = safetensors.torch.load(stored)
        layers = json.loads(tensors["layers"].numpy().tobytes())
        weights = [tensors[f"weights.{index}"] for index in range(len(layers))]
        return cls(layers, weights, tensors["bias"], tensors["values"])
