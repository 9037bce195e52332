"""The preprocessing that a transformers processor stands for, found by running it."""

import json
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conceptloop.errors import Refusal
from conceptloop.images.decode import Photo
from conceptloop.images.framing import Framing
from conceptloop.models.spec import Stated
from conceptloop.models.transformers_models import REMOTE_CODE, library

_SHAPES = ((83, 57), (46, 71))  # of the probes: one wide and one tall, with odd margins to crop


def with_processor(stated: Stated, processor: str) -> Stated:
    """Each family reads the same keys in its own way, so the framings that they could mean are tried."""
    mode = "L" if json.loads(stated.config).get("num_channels") == 1 else "RGB"
    run, settings = _load(stated.config, processor, mode)
    black, white = (run(Image.new(mode, _SHAPES[0], colour)) for colour in ("black", "white"))
    low, high = (
        picture[len(picture) // 2, picture.shape[1] // 2].astype(float) for picture in (black, white)
    )
    std = 1 / (high - low)
    mean = -low * std
    rng = np.random.default_rng(0)
    probes = [
        Image.fromarray(rng.integers(0, 256, (*shape[::-1], 3), np.uint8)).convert(mode) for shape in _SHAPES
    ]
    wanted = [(run(probe) * std + mean) * 255 for probe in probes]
    if wanted[0].shape != wanted[1].shape:
        note = "The model's processor gives pictures of no fixed size. They are resized to one here."
        return replace(stated, mean=_plain(mean), std=_plain(std), notes=(note,))

    def distance(framing: Framing) -> float:
        pictures = [Photo(probe, ()).picture(framing) for probe in probes]
        return float(np.abs(np.subtract(pictures, wanted)).mean())

    framing = min(_framings(settings, black.shape[:2]), key=distance)
    stated = replace(stated, framing=framing, mean=_plain(mean), std=_plain(std))
    if distance(framing) < 0.01:
        return replace(stated, processor=processor)
    note = (
        f"The model's processor, {type(settings).__name__}, does more than a bilinear or bicubic resize, a "
        f"crop and a normalisation. Here, photos are only {framing} and normalised, so the logits differ."
    )
    return replace(stated, notes=(note,))


def _load(config: str, processor: str, mode: str) -> tuple[Any, Any]:
    if "auto_map" in json.loads(processor):
        raise Refusal(REMOTE_CODE)
    transformers = library()
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(config, encoding="utf-8")
            Path(folder, "preprocessor_config.json").write_text(processor, encoding="utf-8")
            loaded = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True
            )
        loaded(Image.new(mode, _SHAPES[0]))
    except Exception as error:  # each processor checks its config in its own way
        raise Refusal(f"The model's preprocessor_config.json cannot be used: {error}") from error
    return lambda image: loaded(image, return_tensors="pt").pixel_values[0].permute(1, 2, 0).numpy(), loaded


def _framings(processor: Any, size: tuple[int, int]) -> list[Framing]:
    sides = {side for side in dict(processor.size or {}).values() if side}
    shares = {1, 224 / 256, getattr(processor, "crop_pct", None) or 1}
    resizes = sorted({int(side / share) for side in sides for share in shares})
    crops = [(None, False), *product([side for side in resizes if side >= max(size)], (False, True))]
    return [
        Framing(size=size, resize=resize, squash=squash, interpolation=smooth, convention="transformers")
        for resize, squash in crops
        for smooth in ("bilinear", "bicubic")
    ]


def _plain(values: np.ndarray) -> tuple[float, ...]:
    """Without the noise of float32, so that 0.485 is shown as that."""
    return tuple(float(f"{value:.6g}") + 0.0 for value in values)
