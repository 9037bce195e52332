"""Reads the tensors of a checkpoint without running anything that is in it."""

import json
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.images.entries import some

Tensors = dict[str, Tensor]

RESAVE = 'In your own code, save only the weights: torch.save(model.state_dict(), "weights.pt")'
_NESTS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state", "weights", "module")
# What training scripts keep beside the weights. None of it is needed, so none of it is ever built.
_BYSTANDERS = re.compile(
    r"(argparse|numpy|pathlib|datetime|fractions|omegaconf|easydict|ml_collections|yacs|typing"
    r"|lightning|lightning_fabric|pytorch_lightning|torch\.optim|torch\.nn\.modules\.loss|torch\.torch_version)\."
    r"|types\.SimpleNamespace$|collections\.defaultdict$|builtins\.(dict|list|int|float|str|range)$"
)
_DICTS = re.compile(r"\.(AttributeDict|EasyDict|CfgNode)$")
_NOT_THE_MODEL = re.compile(r"(loss|criterion)\w*\.")  # a Lightning module's class weights


@dataclass(frozen=True)
class Checkpoint:
    tensors: Tensors
    hints: Mapping[str, Any]  # what the file says of itself: its metadata, or the entries beside the weights

    @property
    def classes(self) -> list[str] | None:
        for key in ("classes", "class_names", "class_to_idx"):
            names = self.hints.get(key)
            if isinstance(names, dict) and all(isinstance(index, int) for index in names.values()):
                names = sorted(names, key=names.__getitem__)
            if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
                return list(names)
        return None


class _Inert:
    """Stands in for an object in a checkpoint, and drops whatever it is given."""

    def __new__(cls, *_arguments: object) -> "_Inert":
        return super().__new__(cls)

    def __setstate__(self, _state: object) -> None:
        pass


def read_checkpoint(path: Path) -> Checkpoint:
    """Safetensors or a `torch.save` file, told apart by content, since uploads are named anything."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    checkpoint = _read_safetensors(path) if is_safetensors else _read_pickle(path)
    floats = (item for item in checkpoint.tensors.items() if item[1].is_floating_point())
    if broken := [key for key, tensor in floats if tensor.isnan().any()]:
        raise Refusal(f"The weights hold NaN, in {some(broken, 3)}. Did the training diverge?")
    return checkpoint


def spellings(tensors: Tensors) -> Iterator[Tensors]:
    """The same tensors under ever shorter keys, as wrappers such as `module.` and `model.` come off."""
    yield tensors
    renamed = {_respell(key): value for key, value in tensors.items() if not _NOT_THE_MODEL.match(key)}
    while True:
        yield renamed
        if len({key.partition(".")[0] for key in renamed}) != 1 or any("." not in key for key in renamed):
            return
        renamed = {key.partition(".")[2]: value for key, value in renamed.items()}


def to_safetensors(network: nn.Module) -> bytes:
    # Cloned, because safetensors refuses two keys for one tensor, as a module used twice has.
    state = network.state_dict()
    return safetensors.torch.save(
        {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    )


def _respell(key: str) -> str:
    key = re.sub(r"(^|(?<=\.))(_orig_mod|module)\.", "", key)
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", key)  # torchvision's own DenseNets


def _read_safetensors(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise Refusal(f"The weights file is damaged or cut short ({error}).") from None
    if not tensors:
        raise Refusal(f"The weights file holds no weights. {RESAVE}")
    return Checkpoint(tensors, {key: _from_json(value) for key, value in metadata.items()})


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _read_pickle(path: Path) -> Checkpoint:
    try:
        with torch.serialization.safe_globals(_stand_ins(path)):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Refusal:
        raise
    except pickle.UnpicklingError:
        raise Refusal(
            f"This is not a file of plain weights (ONNX and whole models are not). {RESAVE}"
        ) from None
    except Exception:  # a damaged pickle raises nearly every built-in error
        raise Refusal(
            f"The weights file is damaged, or is in another format, such as ONNX. {RESAVE}"
        ) from None
    tensors = _find_tensors(loaded)
    if tensors is None:
        raise Refusal(f"The file holds no weights under “state_dict”, “model” or a like name. {RESAVE}")
    return Checkpoint(tensors, loaded)


def _stand_ins(path: Path) -> list[Any]:
    """Harmless classes under the names of the objects that the checkpoint mentions."""
    if not zipfile.is_zipfile(path):  # saved before torch 1.6, or no checkpoint at all
        return [(_Inert, "argparse.Namespace")]
    with zipfile.ZipFile(path) as archive:
        members = {name.rpartition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in members:
        raise Refusal(f"This is TorchScript, which can run code when it is loaded. {RESAVE}")
    if "archive_format" in members or "serialized_exported_program.json" in members:
        raise Refusal(f"This is a .pt2 program, which can run code when it is loaded. {RESAVE}")
    names = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    if foreign := [name for name in names if not _BYSTANDERS.match(name)]:
        whole = any(name.startswith("torch.nn.") for name in foreign)
        what = "a whole pickled model" if whole else f"Python objects ({some(foreign, 3)})"
        raise Refusal(f"The file holds {what}, and loading that can run code. {RESAVE}")
    return [(OrderedDict if _DICTS.search(name) else _Inert, name) for name in names]


def _find_tensors(loaded: object) -> Tensors | None:
    if not isinstance(loaded, dict):
        return None
    for name in _NESTS:
        if tensors := _find_tensors(loaded.get(name)):
            return tensors
    if loaded and all(isinstance(key, str) and isinstance(value, Tensor) for key, value in loaded.items()):
        return dict(loaded)
    nested = [tensors for tensors in map(_find_tensors, loaded.values()) if tensors]
    return nested[0] if len(nested) == 1 else None
