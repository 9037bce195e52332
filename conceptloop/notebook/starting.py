"""`conceptloop.extract`, the way into the loop."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from conceptloop.concepts import extraction
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.errors import Refusal
from conceptloop.notebook.bar import progress_bar
from conceptloop.notebook.feeding import Feed, class_names
from conceptloop.notebook.masking import Masker
from conceptloop.notebook.photos import Photos
from conceptloop.notebook.review import Review
from conceptloop.notebook.wrapping import wrap
from conceptloop.progress import stage
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.backoff import within_memory
from conceptloop.runtime.data import sample_rows
from conceptloop.runtime.devices import pick_device


def extract(
    model: nn.Module,
    train: Any,
    *,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    size: int | tuple[int, int] | None = None,
    val: Any = None,
    test: Any = None,
    classes: Sequence[str] | None = None,
    target: int | None = None,
    concepts: int | None = None,
    general: bool | str | Path = False,
    device: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Review:
    """Finds the concepts that a classifier relies on.

    Args:
        model: Maps a batch `[B, C, H, W]` to logits or probabilities. It is copied, and never changed.
        train: The `torch.utils.data.Dataset` that feeds it, of `(image, label)` pairs. An image is a
            normalised tensor, or a Pillow image. Each is read once, so leave random augmentation out.
        mean: What the tensors were normalised with, or what Pillow images are to be. Without it and `std`,
            the model takes pictures in 0..1.
        std: The same.
        size: The side, or the height and width, that Pillow images are resized to.
        val: Photos that a repair chooses its epoch by. If not given, they are drawn from `train`.
        test: Photos that only the check sees. If not given, they are drawn from `train`; the old model has
            then trained on them, which flatters it.
        classes: Their names, in the order of the outputs. By default, the Dataset's `classes`.
        target: For a model with several yes/no outputs, the one to examine. Labels are then 0 or 1 for each.
        concepts: How many regions to find, from 2 to 62. By default, as many as differ.
        general: Has a general-purpose network (DINOv2-small) draw truer outlines.
            True downloads it once (88 MB); a folder with timm's `model.safetensors` stands in for that.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a GPU if there is one.
        seed: Draws the sample that concepts are fitted on.
        progress: Whether this call, and those on the review, show a progress bar.

    Raises:
        Refusal: For input that cannot be used. The message says what to do.
    """
    if concepts is not None and not 2 <= concepts <= 62:
        raise Refusal(f"concepts= must be from 2 to 62, not {concepts}.")
    feed = Feed.of(mean, std, size, target)
    with progress_bar(progress) as step:
        data, channels = feed.read(train, "train", stage(step("Reading the photos"), 0, 0.1))
        teacher, count = wrap(model, feed, channels, data.size, pick_device(device))
        given = classes or (class_names(train) if target is None else ["no", "yes"])
        names = [str(name) for name in given or range(count)]
        if len(names) != count:
            raise Refusal(f"The model tells {count} classes apart, but there are {len(names)} class names.")
        photos = Photos.of(data, feed, count, val=val, test=test)
        check_trainable(teacher, data.size)
        sample = photos.train_rows[sample_rows(data.labels[photos.train_rows], extraction.SAMPLE, seed)]
        finding = stage(step("Finding concepts"), 0.1, 1)
        network = GeneralNetwork(None if general is True else general, download=True) if general else None
        found = within_memory(
            lambda: extraction.extract(
                teacher,
                data.take(sample),
                val=photos.split("val"),
                count=concepts,
                general=network,
                seed=seed,
                progress=finding,
            )
        )
    masker = Masker(teacher, photos, sample, found, network)
    return Review(copy.deepcopy(model), teacher, photos, names, found.findings, masker, progress=progress)
