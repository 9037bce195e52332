"""Which device the work runs on, and whether this build of PyTorch can use it."""

import warnings
from typing import NamedTuple

import torch
from torch.nn import functional

from conceptloop.errors import Refusal
from conceptloop.runtime.device_errors import is_out_of_memory

_REINSTALL = "pip install --force-reinstall torch=={version} torchvision"
_CUDA_12 = " --index-url https://download.pytorch.org/whl/cu126"


class Probed(NamedTuple):
    name: str  # for `pick_device`; never "auto"
    description: str
    warning: str | None  # why a GPU that is there goes unused


def pick_device(name: str = "auto") -> torch.device:
    """The device of that name. A numbered GPU becomes the current one, on which CUDA graphs are recorded."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):  # mps, for one, has no float64
        raise Refusal(f"The device {name} cannot be used. Choose cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def probe_device(name: str) -> Probed:
    """Runs kernels on the device. If they fail, `auto` takes the CPU, and any other name is refused."""
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of what the error then says
        # Unlike `is_available`, this also counts the GPUs whose driver is too old.
        wanted = name if name != "auto" else "cuda" if torch.cuda.device_count() else "cpu"
        try:
            return Probed(wanted, _try_out(pick_device(wanted)), None)
        except (RuntimeError, AssertionError) as error:  # the second is from a build without CUDA
            if is_out_of_memory(error):  # it works, and may be free again by the first job
                return Probed(wanted, wanted, None)
            if name != "auto":
                raise Refusal(f"The device {name} cannot be used. {_advice(error)}") from error
            return Probed("cpu", "cpu", f"This worker runs on the CPU, not on its GPU. {_advice(error)}")


def _try_out(device: torch.device) -> str:
    """A build without code for the card can still allocate on it, so this computes: with cuDNN and cuBLAS."""
    if device.type == "cpu":
        return str(device)
    ones = torch.ones(2, 2, 2, 2, device=device)
    (functional.conv2d(ones, ones).flatten(1) @ ones[0, 0]).sum().item()
    return f"{device} ({torch.cuda.get_device_name(device)})"


def _advice(error: Exception) -> str:
    said = str(error).strip().partition("\n")[0]
    install = _REINSTALL.format(version=torch.__version__.partition("+")[0])
    if torch.version.cuda is None and torch.version.hip is None:
        return f"This build of PyTorch has no CUDA. Install one that has: {install}"
    for_cuda_13 = str(torch.version.cuda).startswith("13")
    if for_cuda_13 and "too old" in said:
        return (
            "The NVIDIA driver is too old for this build of PyTorch. Update it to 580 or newer. "
            f"With driver 525 or newer and a card no newer than the H100, this works too: {install}{_CUDA_12}"
        )
    if "no kernel image" in said:
        other = install + _CUDA_12 if for_cuda_13 else install
        return f"This build of PyTorch has no code for the card. Install another: {other}"
    return f"PyTorch says: {said}"
