"""The architectures that can be named: torchvision's, timm's, and a user's own through a factory."""

import difflib
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
from torch import nn
from torch.overrides import TorchFunctionMode

from conceptloop.images.entries import some
from conceptloop.images.framing import Size
from conceptloop.models.factories import from_factory
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, Values, is_factory

LIBRARIES = ("torchvision", "timm")
_FILLS = re.compile(r"\w*(uniform|normal|erfinv|mul|add|clamp|fill|zero|constant)_")
# torchvision's pretrained weights for these switch on an input transform that leaves no trace in a file.
_TRANSFORMING = ("googlenet", "inception_v3")
_TRANSFORMED, _PLAIN = ".transform_input", ".plain"


@dataclass(frozen=True)
class Usual:
    """The preprocessing that an architecture is commonly fine-tuned with."""

    size: Size = (224, 224)
    mean: Values = IMAGENET_MEAN
    std: Values = IMAGENET_STD


def names(library: str) -> list[str]:
    if library == "timm":
        return timm.list_models()
    return torchvision.models.list_models(torchvision.models)


def split_name(arch: str) -> tuple[tuple[str, ...], str]:
    """The libraries that `resnet18`, `timm:resnet18` or `timm/resnet18` may mean, and the bare name."""
    for library in LIBRARIES:
        for start in (f"{library}:", f"{library}/", f"{library}.models."):
            if arch.startswith(start):
                return (library,), arch.removeprefix(start).lower()
    return LIBRARIES, arch.lower()


def knows(library: str, name: str) -> bool:
    """Only listed names get through: timm would also take a path, or an address to download from."""
    if library == "timm" and "." in name:
        return name in timm.list_pretrained()
    return name in names(library) or any(
        f"{library}:{name}" in variants(f"torchvision:{bare}") for bare in _TRANSFORMING
    )


def variants(arch: str) -> list[str]:
    """The networks that a name leaves open, under names that do not."""
    library, _, name = arch.partition(":")
    return (
        [arch + _PLAIN, arch + _TRANSFORMED] if library == "torchvision" and name in _TRANSFORMING else [arch]
    )


def unknown(arch: str) -> str:
    close = difflib.get_close_matches(split_name(arch)[1], {*names("torchvision"), *names("timm")})
    return f"Neither torchvision nor timm has an architecture “{arch}”." + (
        f" Close names: {some(close)}." if close else ""
    )


def usual(arch: str) -> Usual:
    library, _, name = arch.partition(":")
    if library != "timm":
        if library == "transformers" and name.startswith(("ViT", "Beit", "Siglip", "MobileNet")):
            return Usual(mean=(0.5,) * 3, std=(0.5,) * 3)
        return Usual(size=(299, 299)) if name.startswith("inception_v3") else Usual()
    config = timm.get_pretrained_cfg(name)
    return Usual(tuple(config.input_size[1:]), tuple(config.mean), tuple(config.std))  # type: ignore[arg-type,union-attr]


def construct(
    arch: str, *, outputs: int, size: Size | None, download: bool = False
) -> tuple[nn.Module, list[str]]:
    """The network, and the lines of Python that build it. `download` fetches timm's pretrained weights."""
    if is_factory(arch):
        return from_factory(arch, outputs)
    library, _, name = arch.partition(":")
    options: dict[str, Any] = {"num_classes": outputs}
    if library == "timm":
        if size and timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = size
        module, call = "timm", "timm.create_model"
        network = timm.create_model(name, pretrained=download, **options)
    else:
        name = name.partition(".")[0]
        if name in _TRANSFORMING:
            options |= {"transform_input": arch.endswith(_TRANSFORMED), "init_weights": False}
        if size and name.startswith("vit_"):
            options["image_size"] = size[0]
        module, call = "torchvision", "torchvision.models.get_model"
        network = torchvision.models.get_model(name, **options)
    arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
    return network, [f"import {module}", f'model = {call}("{name}", {arguments})']


def skeleton(arch: str, *, outputs: int, size: Size | None) -> nn.Module:
    """The network with shapes but no values, in a few hundredths of a second whatever its size."""
    with _Hollow(), warnings.catch_warnings(action="ignore"):
        return construct(arch, outputs=outputs, size=size)[0]


class _Hollow(TorchFunctionMode):
    """Under `torch.device("meta")` RegNet and others fail, as they compute their layout with tensors."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensor = args[0] if args else kwargs.get("tensor")
        # Initialising values that are not there would take most of the time.
        if isinstance(tensor, torch.Tensor) and _FILLS.fullmatch(func.__name__) and tensor.is_meta:
            return tensor
        return func(*args, **(kwargs | {"device": "meta"} if func is torch.empty else kwargs))
