"""The architectures that can be named: torchvision's, timm's, and a user's own through a factory."""

import difflib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import nn
from torch.overrides import TorchFunctionMode

from conceptloop.errors import Refusal
from conceptloop.images.entries import some
from conceptloop.images.framing import Size
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, Values, is_factory

LIBRARIES = ("torchvision", "timm")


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
    return name in names(library)


def unknown(arch: str) -> str:
    close = difflib.get_close_matches(split_name(arch)[1], {*names("torchvision"), *names("timm")})
    return f"Neither torchvision nor timm has an architecture “{arch}”." + (
        f" Close names: {some(close)}." if close else ""
    )


def usual(arch: str) -> Usual:
    library, _, name = arch.partition(":")
    if library != "timm":
        return Usual(size=(299, 299)) if name == "inception_v3" else Usual()
    config = timm.get_pretrained_cfg(name)
    return Usual(tuple(config.input_size[1:]), tuple(config.mean), tuple(config.std))  # type: ignore[arg-type,union-attr]


def construct(
    arch: str, *, outputs: int, size: Size | None, download: bool = False
) -> tuple[nn.Module, list[str]]:
    """The network, and the lines of Python that build it. `download` fetches timm's pretrained weights."""
    if is_factory(arch):
        return _from_factory(arch, outputs)
    library, _, name = arch.partition(":")
    options: dict[str, Any] = {"num_classes": outputs}
    if library == "timm":
        if size and timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = size
        module, call = "timm", "timm.create_model"
        network = timm.create_model(name, pretrained=download, **options)
    else:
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
        return func(*args, **(kwargs | {"device": "meta"} if func is torch.empty else kwargs))


def _from_factory(arch: str, outputs: int) -> tuple[nn.Module, list[str]]:
    file, _, function = arch.rpartition(":")
    path = Path(file)
    spec = importlib.util.spec_from_file_location(f"conceptloop_factory_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise Refusal(f"There is no file {path} on the worker's host.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # so that it can import its neighbours, as when run as a script
    try:
        spec.loader.exec_module(module)
        factory = getattr(module, function)
        count = inspect.signature(factory).parameters.get("num_classes")
        options = {"num_classes": outputs} if count and count.default is count.empty else {}
        network = factory(**options)
    except Exception as error:
        raise Refusal(f"The factory {arch} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    if not isinstance(network, nn.Module):
        raise Refusal(f"The factory {arch} must return an nn.Module, not {type(network).__name__}.")
    arguments = ", ".join(f"{key}={value}" for key, value in options.items())
    return network, [f"from {path.stem} import {function}", f"model = {function}({arguments})"]
