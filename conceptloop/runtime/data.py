"""Pictures, labels and concept masks, and the batches in which they reach a device."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from conceptloop.progress import Progress, silent
from conceptloop.runtime.backoff import within_memory
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.memory import Size, batch_size
from conceptloop.runtime.passes import fast_passes

_HELD = 2**28  # bytes


class Rows(Protocol):
    """Anything that gives a stack of arrays for an array of indices: a numpy array, or lazy storage."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class _Subset:
    source: Rows
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self.source[self.rows[rows]]


@dataclass(frozen=True)
class Dataset:
    pictures: Rows  # uint8 [N, H, W, 3], as the model sees them
    labels: np.ndarray
    masks: Rows | None = None  # uint8 [N, H, W]: each pixel's concept, 0 for none
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # text [N] each, "" where unknown
    # For a model with several yes/no outputs, the truth of all of them: [N, outputs], -1 where unknown.
    outputs: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def size(self) -> Size:
        _, height, width, _ = self.pictures[np.arange(1)].shape
        return height, width

    def take(self, rows: np.ndarray) -> "Dataset":
        masks = None if self.masks is None else _Subset(self.masks, rows)
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        outputs = None if self.outputs is None else self.outputs[rows]
        return Dataset(_Subset(self.pictures, rows), self.labels[rows], masks, columns, outputs)

    def sample(self, limit: int, seed: int = 0) -> "Dataset":
        return self.take(sample_rows(self.labels, limit, seed))

    def held(self) -> "Dataset":
        """The same in memory, if it is small: training reads a picture many times, faster than storage."""
        if not len(self) or 4 * len(self) * self.size[0] * self.size[1] > _HELD:
            return self
        rows = np.arange(len(self))
        return replace(self, pictures=self.pictures[rows], masks=self.masks_at(rows))

    def with_masks(self, masks: Rows) -> "Dataset":
        return replace(self, masks=masks)

    def masks_at(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(rows), *self.size), np.uint8) if self.masks is None else self.masks[rows]


class Batch(NamedTuple):
    pictures: Tensor  # float [B, 3, H, W] in 0..1
    labels: Tensor
    masks: Tensor  # uint8 [B, 1, H, W]

    def part(self, rows: slice) -> "Batch":
        return Batch(self.pictures[rows], self.labels[rows], self.masks[rows])


def sample_rows(labels: np.ndarray, limit: int, seed: int = 0) -> np.ndarray:
    """At most `limit` rows, in order, shared evenly between the classes as far as each has rows."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return np.sort(take_turns(shuffled, labels)[:limit])


def take_turns(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`rows` reordered so that the classes take turns, each keeping its own order."""
    turn = np.empty(len(rows), int)
    for label in np.unique(labels[rows]):
        members = labels[rows] == label
        turn[members] = np.arange(members.sum())
    return rows[np.argsort(turn, kind="stable")]


def balanced_rows(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` shuffled rows, equally many of each class. A row repeats only once its class is used up."""
    classes = np.unique(labels)
    each = -(-count // len(classes))
    drawn = [np.resize(rng.permutation(np.flatnonzero(labels == label)), each) for label in classes]
    return rng.permutation(np.concatenate(drawn))[:count]


def chunks(count: int, size: int) -> list[np.ndarray]:
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]


def load(data: Dataset, rows: np.ndarray, device: torch.device) -> Batch:
    return _to_device(_read(data, rows, device), device)


def stream(data: Dataset, draws: Iterable[np.ndarray], device: torch.device) -> Iterator[Batch]:
    """One batch for each array of rows. A thread reads the next while the caller works."""
    with ThreadPoolExecutor(1) as reader:
        ready = None
        for rows in draws:
            following = reader.submit(_read, data, rows, device)
            if ready is not None:
                yield _to_device(ready.result(), device)
            ready = following
        if ready is not None:
            yield _to_device(ready.result(), device)


def batches(
    data: Dataset, device: torch.device, progress: Progress = silent
) -> Iterator[tuple[np.ndarray, Batch]]:
    """All of `data` in order, with each batch's rows."""
    draws = chunks(len(data), batch_size(device, data.size)) if len(data) else []
    for rows, batch in zip(draws, stream(data, draws, device), strict=True):
        yield rows, batch
        progress((rows[-1] + 1) / len(data))


def predict(model: Classifier, data: Dataset, progress: Progress = silent) -> np.ndarray:
    """The logits `[N, classes]`, in full precision."""
    # By default cuDNN rounds float32 to ten bits, and exported weights would give other logits.
    unrounded = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with fast_passes(model, data.size, exact=True), unrounded, torch.no_grad():
        logits = within_memory(lambda: [model(b.pictures) for _, b in batches(data, model.device, progress)])
    return torch.cat(logits).cpu().numpy()


def to_bytes(pictures: Tensor) -> np.ndarray:
    """A batch's pictures as they are stored: uint8 `[B, H, W, 3]`."""
    return pictures.mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def _read(data: Dataset, rows: np.ndarray, device: torch.device) -> list[Tensor]:
    arrays = data.pictures[rows], data.labels[rows].astype(np.int64), data.masks_at(rows)
    tensors = [torch.from_numpy(np.require(array, requirements="W")) for array in arrays]
    return [tensor.pin_memory() for tensor in tensors] if device.type == "cuda" else tensors


def _to_device(tensors: Sequence[Tensor], device: torch.device) -> Batch:
    pictures, labels, masks = (tensor.to(device, non_blocking=True) for tensor in tensors)
    return Batch(pictures.permute(0, 3, 1, 2).contiguous().float().div_(255), labels, masks[:, None])
