"""Reads the tensors of a checkpoint without running anything that is in it."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.images.entries import some
from conceptloop.images.framing import Framing
from conceptloop.models import transformers_models
from conceptloop.models.pickles import read_pickle
from conceptloop.models.spec import Stated, is_factory

Tensors = dict[str, Tensor]

RESAVE = 'In your own code, save only the weights: torch.save(model.state_dict(), "weights.pt")'
_NESTS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state", "weights", "module")
_AVERAGE = re.compile(r"(\b|_)(ema|swa|avg|averaged?)(\b|_)", re.IGNORECASE)
_NOT_THE_MODEL = re.compile(r"(loss|criterion)\w*\.")  # a Lightning module's class weights
_DEPTH = 3  # of dictionaries around the weights


@dataclass(frozen=True)
class Checkpoint:
    # By their key in the file, the likeliest first. There are several if it holds an average, such as an EMA.
    sets: dict[str, Tensors]
    stated: Stated = field(default_factory=Stated)

    @property
    def tensors(self) -> Tensors:
        return next(iter(self.sets.values()))

    @property
    def classes(self) -> list[str] | None:
        return list(self.stated.classes) or None


def read_checkpoint(path: Path) -> Checkpoint:
    """Safetensors or a `torch.save` file, told apart by content, since uploads are named anything."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    found, hints = _read_safetensors(path) if is_safetensors else _read_pickle(path)
    found = dict(part for key, tensors in found.items() for part in _unmixed(key, tensors))
    first = next(iter(found.values()))
    if broken := _with_nan(first):
        raise Refusal(f"The weights hold NaN, in {some(broken, 3)}. Did the training diverge?")
    sets = {
        key: tensors
        for key, tensors in found.items()
        if tensors is first or (_outline(tensors) == _outline(first) and not _with_nan(tensors))
    }
    return Checkpoint(sets, _stated(hints))


def spellings(tensors: Tensors) -> Iterator[Tensors]:
    """The same weights under ever shorter keys, as wrappers such as `module.` and `model.` come off, and with
    them the numbers that a wrapper keeps for itself, such as `class_weights`."""
    yield tensors
    renamed = {_respell(key): value for key, value in tensors.items() if not _NOT_THE_MODEL.match(key)}
    while True:
        yield renamed
        inner = {key: value for key, value in renamed.items() if "." in key or value.dim() > 1}
        if 0 < len(inner) < len(renamed):
            yield (renamed := inner)
        if len({key.partition(".")[0] for key in renamed}) != 1 or any("." not in key for key in renamed):
            return
        renamed = {key.partition(".")[2]: value for key, value in renamed.items()}


def to_safetensors(network: nn.Module) -> bytes:
    if transformers_models.is_one(network):
        return transformers_models.to_safetensors(network)
    # Cloned, because safetensors refuses two keys for one tensor, as a module used twice has.
    state = network.state_dict()
    return safetensors.torch.save(
        {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    )


def _respell(key: str) -> str:
    key = re.sub(r"(^|(?<=\.))(_orig_mod|module)\.", "", key)
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", key)  # torchvision's own DenseNets


def _with_nan(tensors: Tensors) -> list[str]:
    return [key for key, tensor in tensors.items() if tensor.is_floating_point() and tensor.isnan().any()]


def _outline(tensors: Tensors) -> list[tuple[int, ...]]:
    """Equal for two sets of weights of one network, however they are wrapped."""
    return sorted(tuple(tensor.shape) for tensor in tensors.values() if tensor.dim() > 1)


def _unmixed(key: str, tensors: Tensors) -> Iterable[tuple[str, Tensors]]:
    """A training module may hold the network and its average side by side, as `model.*` and `ema.*`."""
    average = {name: value for name, value in tensors.items() if _AVERAGE.search(name.partition(".")[0])}
    rest = {name: value for name, value in tensors.items() if name not in average}
    if not _outline(average) or _outline(average) != _outline(rest):
        return [(key, tensors)]
    return [(max(part, key=len).partition(".")[0], part) for part in (rest, average)]


def _read_safetensors(path: Path) -> tuple[dict[str, Tensors], Mapping[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise Refusal(f"The weights file is damaged or cut short ({error}).") from None
    if not tensors:
        raise Refusal(f"The weights file holds no weights. {RESAVE}")
    return {"weights": tensors}, {key: _from_json(value) for key, value in metadata.items()}


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _read_pickle(path: Path) -> tuple[dict[str, Tensors], Mapping[str, Any]]:
    try:
        _refuse_programs(path)
        loaded, names = read_pickle(path)
    except (Refusal, MemoryError):
        raise
    except Exception:  # a damaged pickle raises nearly every built-in error
        raise Refusal(
            f"The weights file is damaged, or is in another format, such as ONNX. {RESAVE}"
        ) from None
    found = dict(_sets_in(loaded, ()))
    if found and isinstance(loaded, dict):
        ranked = sorted(found, key=lambda place: _rank(place, found[place]))
        return {".".join(place) or "weights": found[place] for place in ranked}, loaded
    if any(name.startswith("torch.nn.") for name in names):
        raise Refusal(f"The file holds a whole pickled model, and loading that can run code. {RESAVE}")
    raise Refusal(f"The file holds no weights under “state_dict”, “model” or a like name. {RESAVE}")


def _refuse_programs(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {name.rpartition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in members:
            raise Refusal(f"This is TorchScript, which can run code when it is loaded. {RESAVE}")
        if "archive_format" in members or "serialized_exported_program.json" in members:
            raise Refusal(f"This is a .pt2 program, which can run code when it is loaded. {RESAVE}")


def _sets_in(value: object, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Tensors]]:
    if not isinstance(value, dict):
        return
    named = {key: item for key, item in value.items() if isinstance(key, str)}
    tensors = {key: item for key, item in named.items() if isinstance(item, Tensor)}
    # Beside the weights, a script may have put a few plain values into the same dictionary.
    if _outline(tensors) and len(tensors) > len(named) / 2:
        yield place, tensors
    if len(place) < _DEPTH:
        for key, item in named.items():
            yield from _sets_in(item, (*place, key))


def _rank(place: tuple[str, ...], tensors: Tensors) -> tuple[int, int, bool]:
    usual = _NESTS.index(place[0]) if place and place[0] in _NESTS else len(_NESTS)
    return usual, -len(_outline(tensors)), bool(_AVERAGE.search(".".join(place)))


def _stated(hints: Mapping[str, Any]) -> Stated:
    """What the file says of itself, in its metadata or in the entries beside the weights."""
    names = map(hints.get, ("arch", "architecture", "model_name"))
    # A file must never name code to be run.
    arch = next((name for name in names if isinstance(name, str) and not is_factory(name)), None)
    stated = Stated(arch=arch, classes=_classes(hints))
    if "usage" in hints:  # one of our own exports
        with suppress(ValidationError, TypeError):
            framing = TypeAdapter(Framing).validate_python(dict(hints))
            configs = {key: json.dumps(hints[key]) for key in ("config", "processor") if key in hints}
            whole = {**hints, **configs, "arch": arch, "classes": stated.classes, "framing": framing}
            return TypeAdapter(Stated).validate_python(whole)
    return stated


def _classes(hints: Mapping[str, Any]) -> tuple[str, ...]:
    for key in ("outputs", "classes", "class_names", "class_to_idx"):
        names = hints.get(key)
        if isinstance(names, dict) and all(isinstance(index, int) for index in names.values()):
            names = sorted(names, key=names.__getitem__)
        if names and isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return tuple(names)
    return ()
