"""The general-purpose network, DINOv2-small. It knows things that the user's model never had to tell apart.

It only draws outlines. Effect and importance are always measured on the user's model.
"""

import hashlib
from pathlib import Path
from typing import Protocol

import huggingface_hub
import safetensors.torch
import timm
import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.errors import Refusal
from conceptloop.runtime.passes import Size, has_bfloat16

ARCHITECTURE = "vit_small_patch14_dinov2.lvd142m"
WEIGHTS_FILE = "model.safetensors"
_HUB = f"timm/{ARCHITECTURE}"
_PATCH = 14
_TOKENS = 256  # a picture
_REMEMBERED = 2000  # pictures, at 200 kB each


class Passes(Protocol):
    """Keeps the network's result for a picture. It may forget."""

    def get(self, key: str, /) -> bytes | None: ...

    def put(self, key: str, content: bytes, /) -> None: ...


class _Memory(dict[str, bytes]):
    def put(self, key: str, content: bytes, /) -> None:
        if len(self) < _REMEMBERED:
            self[key] = content


class GeneralNetwork:
    """Loads its weights when it first meets a picture whose pass it has not kept.

    Args:
        folder: Holds timm's `model.safetensors`. Without it, the Hugging Face cache is looked in.
        download: Whether the weights (88 MB) may be fetched from the Hugging Face hub.
        passes: Where each picture's pass is kept. The default is this object's memory.
    """

    def __init__(
        self, folder: str | Path | None = None, *, download: bool = False, passes: Passes | None = None
    ) -> None:
        self._folder, self._download = folder, download
        self._passes = _Memory() if passes is None else passes
        self._networks: dict[tuple[Size, torch.device], torch.nn.Module] = {}

    def read(self, pictures: Tensor) -> Tensor:
        """The last layer's tokens as a map, `[B, 384, h, w]`."""
        stored = pictures.mul(255).round().byte().cpu().contiguous().numpy()
        keys = [
            hashlib.sha256(f"{ARCHITECTURE}{one.shape}".encode() + one.data).hexdigest() for one in stored
        ]
        kept = [self._passes.get(key) for key in keys]
        maps = {row: safetensors.torch.load(file)["tokens"] for row, file in enumerate(kept) if file}
        if missing := [row for row in range(len(keys)) if row not in maps]:
            for row, tokens in zip(missing, self._pass(pictures[missing]).half().cpu(), strict=True):
                maps[row] = tokens
                self._passes.put(keys[row], safetensors.torch.save({"tokens": tokens.contiguous()}))
        return torch.stack([maps[row] for row in range(len(keys))]).to(pictures).permute(0, 3, 1, 2)

    def weights(self) -> Path:
        """The file of the weights, downloaded if that is needed and allowed."""
        if self._folder is not None:
            if not (file := Path(self._folder) / WEIGHTS_FILE).is_file():
                raise Refusal(f"{self._folder} has no {WEIGHTS_FILE}. Put that file of {_HUB} there.")
            return file
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(_HUB, WEIGHTS_FILE), str):
            return Path(cached)
        if not self._download:
            raise Refusal(
                f"The general-purpose network is not here. Allow its download, or give {_HUB}'s folder."
            )
        try:
            return Path(huggingface_hub.hf_hub_download(_HUB, WEIGHTS_FILE))
        except OSError as error:
            raise Refusal(
                f"The general-purpose network could not be downloaded. Fetch {WEIGHTS_FILE} of {_HUB} "
                "on another machine, and give its folder."
            ) from error

    def _pass(self, pictures: Tensor) -> Tensor:
        height, width = pictures.shape[2:]
        rows, columns = (max(1, round(side * (_TOKENS / height / width) ** 0.5)) for side in (height, width))
        size, device = (rows * _PATCH, columns * _PATCH), pictures.device
        dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        if (size, device) not in self._networks:
            self._networks[size, device] = self._load(size).to(device, dtype)
        usual = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        mean, std = pictures.new_tensor(usual).view(2, 3, 1, 1)
        inputs = (functional.interpolate(pictures, size, mode="bicubic", antialias=True) - mean) / std
        with torch.no_grad():
            return self._networks[size, device](inputs.to(dtype))[:, 1:].unflatten(1, (rows, columns))

    def _load(self, size: Size) -> torch.nn.Module:
        source = {"file": str(self.weights())}
        try:
            with torch.random.fork_rng([]):
                return timm.create_model(
                    ARCHITECTURE, True, pretrained_cfg_overlay=source, img_size=size, global_pool=""
                ).eval()
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise Refusal(f"{source['file']} does not hold the weights of {_HUB}.") from error
