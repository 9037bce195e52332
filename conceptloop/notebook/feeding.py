"""From a user's `torch.utils.data.Dataset` to pictures as the model sees them."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from conceptloop.errors import Refusal
from conceptloop.progress import Progress
from conceptloop.runtime.data import Dataset

Size = tuple[int, int]  # height, width

_IN_MEMORY = 2**29  # bytes; more goes into a temporary file
_SLACK = 0.1  # bicubic resizing overshoots black and white
_IMAGE_KEYS, _LABEL_KEYS = ("pixel_values", "image", "img"), ("label", "labels", "target")


@dataclass(frozen=True)
class Feed:
    """How the model is fed. Where `mean` is None, it takes pictures in 0..1."""

    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    size: Size | None = None  # for Pillow images
    target: int | None = None

    @classmethod
    def of(cls, mean: Any, std: Any, size: int | Sequence[int] | None, target: int | None) -> "Feed":
        if (mean is None) != (std is None):
            raise Refusal("Give both mean= and std=, or neither if the model takes pictures in 0..1.")
        sides = None if size is None else np.ravel(size)
        if sides is not None and (len(sides) > 2 or sides.dtype.kind != "i" or sides.min() < 1):
            raise Refusal(f"size= must be a number of pixels, or (height, width), not {size!r}.")
        shape = None if sides is None else (int(sides[0]), int(sides[-1]))
        if mean is None:
            return cls(None, None, shape, target)
        means, stds = (torch.as_tensor(values).double().flatten() for values in (mean, std))
        if {len(means), len(stds)} - {1, 3} or not (stds > 0).all() or not means.isfinite().all():
            raise Refusal("mean= and std= each need one number or three, and std= must be above 0.")
        means, stds = torch.broadcast_tensors(means, stds)
        return cls(tuple(means.tolist()), tuple(stds.tolist()), shape, target)

    def read(self, source: Any, name: str, progress: Progress) -> tuple[Dataset, int]:
        """The pictures and their number of channels. Each is read once, so that a random crop stays put."""
        if isinstance(source, torch.utils.data.DataLoader):
            raise Refusal(f"{name} is a DataLoader. Give its `.dataset`.")
        if isinstance(source, str) or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
            raise Refusal(f"{name} must be a Dataset with a length, of (image, label) pairs.")
        if not len(source):
            raise Refusal(f"{name} is empty.")
        labels, unnormalised = [], True
        for row in range(len(source)):
            image, label = _unpack(source[row], f"{name}[{row}]")
            picture, channels = self._picture(image, f"{name}[{row}]")
            if row == 0:
                pictures = new_array((len(source), *picture.shape))
            if picture.shape != pictures.shape[1:]:
                raise Refusal(
                    f"{name}[{row}] has {picture.shape[0]} × {picture.shape[1]} pixels, and {name}[0] "
                    f"{pictures.shape[1]} × {pictures.shape[2]}. Resize them in the Dataset."
                )
            pictures[row] = picture
            labels.append(self._label(label, f"{name}[{row}]"))
            unnormalised = unnormalised and _is_float(image) and 0 <= image.min() <= image.max() <= 1
            progress((row + 1) / len(source))
        if unnormalised and self.mean and self.std and min(np.divide(self.mean, self.std)) > _SLACK:
            raise Refusal(
                f"All values in {name} lie in 0..1, so it was not normalised with this mean= and std=. "
                "Add `Normalize` to it if the model needs that, or else leave out mean= and std=."
            )
        table = np.array(labels)
        if self.target is None:
            return Dataset(pictures, table), channels
        return Dataset(pictures, table[:, self.target], outputs=table), channels

    def _picture(self, image: Any, name: str) -> tuple[np.ndarray, int]:
        if not isinstance(image, Image.Image | Tensor | np.ndarray):
            raise Refusal(f"{name} must hold a tensor or a Pillow image, not {type(image).__name__}.")
        if isinstance(image, Image.Image):
            return self._from_pillow(image, name)
        tensor = torch.as_tensor(image).detach().cpu()
        tensor = tensor[None] if tensor.dim() == 2 else tensor
        if tensor.dim() != 3 or not {len(tensor), tensor.shape[2]} & {1, 3}:
            raise Refusal(f"{name} has the shape {tuple(tensor.shape)}, not (1 or 3, height, width).")
        tensor = tensor if len(tensor) in (1, 3) else tensor.permute(2, 0, 1)
        if tensor.dtype == torch.uint8:
            return self._from_pillow(
                Image.fromarray(tensor.permute(1, 2, 0).squeeze(2).numpy()), name, tensor.shape[1:]
            )
        if self.size and self.size != tensor.shape[1:]:
            raise Refusal(
                f"size= is for Pillow images. {name} is a tensor, of the size that the model takes."
            )
        if self.mean and len(self.mean) > len(tensor):
            raise Refusal(f"{name} has one channel, but mean= and std= have three.")
        mean, std = (
            torch.tensor(values).view(-1, 1, 1) for values in (self.mean or [0.0], self.std or [1.0])
        )
        plain = tensor.float() * std + mean
        if not -_SLACK <= plain.min() <= plain.max() <= 1 + _SLACK:
            raise Refusal(
                f"With {'this' if self.mean else 'no'} mean= and std=, {name} spans {plain.min():.2f} to "
                f"{plain.max():.2f}, not 0 to 1. Give those that it was normalised with: "
                "for values up to 255, mean=0 and std=1/255."
            )
        return plain.clamp(0, 1).mul(255).round().byte().expand(3, -1, -1).permute(1, 2, 0).numpy(), len(
            tensor
        )

    def _from_pillow(self, image: Image.Image, name: str, size: Sequence[int] = ()) -> tuple[np.ndarray, int]:
        if not (size := self.size or size) or not self.mean:
            raise Refusal(f"{name} is a plain image, so give the size=, mean= and std= that the model takes.")
        if image.mode.startswith(("I", "F")):
            raise Refusal(f"{name} has more than 8 bits a value. Give the tensor that the model is fed.")
        channels = 1 if image.mode == "L" and len(self.mean) == 1 else 3
        return np.asarray(
            image.convert("RGB").resize((size[1], size[0]), Image.Resampling.BILINEAR)
        ), channels

    def _label(self, label: Any, name: str) -> int | list[int]:
        values = np.ravel(label.cpu() if isinstance(label, Tensor) else label)
        if values.dtype.kind not in "biuf" or not len(values) or (values % 1).any() or values.min() < 0:
            raise Refusal(f"The label of {name} must be a class's number, from 0, not {label!r}.")
        if self.target is None:
            if len(values) > 1:
                raise Refusal(
                    f"{name} has {len(values)} labels. For yes/no outputs, choose one with target=."
                )
            return int(values[0])
        if not 0 <= self.target < len(values) or values.max() > 1:
            raise Refusal(f"With target={self.target}, the label of {name} must be a 0 or 1 for each output.")
        return values.astype(int).tolist()


def new_array(shape: tuple[int, ...]) -> np.ndarray:
    if math.prod(shape) <= _IN_MEMORY:
        return np.zeros(shape, np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)


def class_names(source: Any) -> list[str] | None:
    """As `ImageFolder` has them, also inside a `Subset`."""
    if (names := getattr(source, "classes", None)) is not None:
        return [str(name) for name in names]
    return class_names(source.dataset) if hasattr(source, "dataset") else None


def _unpack(item: Any, name: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        item = [
            item[key] for keys in (_IMAGE_KEYS, _LABEL_KEYS) for key in [k for k in keys if k in item][:1]
        ]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise Refusal(f"{name} must be an image and its label: a pair, or a dict with “image” and “label”.")
    return item[0], item[1]


def _is_float(image: Any) -> bool:
    return not isinstance(image, Image.Image) and torch.as_tensor(image).is_floating_point()
