"""Models as Hugging Face keeps them: a folder with a config, a zip of one, or a repository on the Hub."""

import json
import math
import re
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub

from conceptloop.errors import Refusal
from conceptloop.images.entries import some
from conceptloop.images.framing import Framing
from conceptloop.models import catalog
from conceptloop.models.processors import with_processor
from conceptloop.models.spec import HUB, Stated, is_factory
from conceptloop.models.weights import Checkpoint, read_checkpoint

_CONFIG, _PROCESSOR, _PROCESSORS = "config.json", "preprocessor_config.json", "processor_config.json"
_WHOLE = ("model.safetensors", "pytorch_model.bin")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # whole, or in shards
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+(@[\w./-]+)?")
_INFLATION = 20  # weights hardly compress


def read_model(path: Path) -> Checkpoint:
    """A weights file, a folder that `save_pretrained` wrote, or a zip of either."""
    if path.is_dir():
        return _read_folder(path)
    if _is_packed(path):
        return _read_zip(path)
    config = path.with_name(_CONFIG)
    if (
        path.name in _WHOLE
        and config.is_file()
        and re.search(rb'"(model_type|pretrained_cfg)"', config.read_bytes())
    ):
        return _read_folder(path.parent, path)
    return read_checkpoint(path)


def hub_id(name: str) -> str | None:
    """The repository that an architecture's name stands for, if it is none of torchvision's or timm's own."""
    if prefixed := re.fullmatch(r"(?:timm:)?hf[-_]hub:(.*)", name):
        return prefixed[1]
    libraries, bare = catalog.split_name(name)
    listed = any(catalog.knows(library, bare) for library in libraries)
    return name if _REPOSITORY.fullmatch(name) and not listed and not is_factory(name) else None


def download(repository: str) -> Checkpoint:
    folder = _fetch(repository, _WEIGHTS[0])
    return _read_folder(folder if any(folder.glob(_WEIGHTS[0])) else _fetch(repository, _WEIGHTS[1]))


def described(repository: str) -> Stated:
    """What a repository's configs say, for weights that were trained from it for other classes."""
    return replace(_stated(_fetch(repository)), classes=())


def _fetch(repository: str, *weights: str) -> Path:
    if not _REPOSITORY.fullmatch(repository):
        raise Refusal(f"“{repository}” is no id on the Hugging Face Hub. One looks like {HUB}owner/name.")
    name, _, revision = repository.partition("@")
    huggingface_hub.utils.disable_progress_bars()
    try:
        patterns = [_CONFIG, _PROCESSOR, _PROCESSORS, *weights]
        return Path(
            huggingface_hub.snapshot_download(name, revision=revision or None, allow_patterns=patterns)
        )
    except Exception as error:  # the hub's client, the network and the cache each have their own errors
        raise Refusal(
            f"{repository} could not be downloaded from the Hugging Face Hub ({type(error).__name__}). Check "
            "the id, set HF_TOKEN on the worker for a private model, or give its folder as the weights."
        ) from error


def _is_weights(name: str) -> bool:
    return any(PurePosixPath(name).match(pattern) for pattern in _WEIGHTS)


def _is_packed(path: Path) -> bool:
    """`torch.save` writes zips too."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {PurePosixPath(name).name for name in archive.namelist()}
    except zipfile.BadZipFile:
        return False
    return not names & {"data.pkl", "archive_format", "serialized_exported_program.json"}


def _read_zip(path: Path) -> Checkpoint:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = {
            name: member
            for member in archive.infolist()
            if not member.is_dir()
            and not (name := PurePosixPath(member.filename.replace("\\", "/"))).name.startswith(".")
        }
        homes = sorted(
            {name.parent for name in members if name.name == _CONFIG}, key=lambda at: len(at.parts)
        )
        if homes:
            # A trainer's folder holds the final model, and earlier ones in folders below it.
            if rivals := [str(home) for home in homes[1:] if len(home.parts) == len(homes[0].parts)]:
                raise Refusal(
                    f"The zip holds several models ({some([str(homes[0]), *rivals])}). Zip only one."
                )
            members = {
                name: member
                for name, member in members.items()
                if name.parent == homes[0] and (name.suffix == ".json" or _is_weights(name.name))
            }
        elif len(members) != 1:
            raise Refusal(f"The zip must hold one weights file, or a model's folder with its {_CONFIG}.")
        if sum(member.file_size for member in members.values()) > _INFLATION * path.stat().st_size + 2**27:
            raise Refusal(f"The zip unpacks to over {_INFLATION} times its size, which weights never do.")
        for name, member in members.items():
            try:
                with archive.open(member) as source, Path(folder, name.name).open("wb") as target:
                    shutil.copyfileobj(source, target)
            except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
                raise Refusal(f"The zip of the weights cannot be unpacked: {error}.") from None
        return _read_folder(Path(folder)) if homes else read_checkpoint(next(Path(folder).iterdir()))


def _read_folder(folder: Path, weights: Path | None = None) -> Checkpoint:
    stated = _stated(folder)
    files = [weights] if weights else next(filter(None, (sorted(folder.glob(name)) for name in _WEIGHTS)), [])
    shards = [file for file in files if re.search(r"-\d+-of-\d+$", file.stem)]
    files = [file for file in files if file.name in _WHOLE] or shards
    if not files:
        raise Refusal("The model's folder has neither model.safetensors nor pytorch_model.bin.")
    tensors = {key: value for file in files for key, value in read_checkpoint(file).tensors.items()}
    return Checkpoint({"weights": tensors}, stated)


def _stated(folder: Path) -> Stated:
    if not (folder / _CONFIG).is_file():
        raise Refusal(f"The model's folder has no {_CONFIG}. Give the weights file itself.")
    config = _json(folder / _CONFIG)
    try:
        labels = config.get("id2label") or {}
        classes = tuple(
            map(str, config.get("label_names") or (labels[key] for key in sorted(labels, key=int)))
        )
        if "architecture" in config:
            return replace(_timms(config), classes=classes)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise Refusal(f"The model's {_CONFIG} cannot be used ({type(error).__name__}: {error}).") from None
    stated = Stated(classes=classes, config=json.dumps(config))
    if "auto_map" in config:  # only a factory can build it
        return stated
    if (folder / _PROCESSOR).is_file():
        return with_processor(stated, json.dumps(_json(folder / _PROCESSOR)))
    if (folder / _PROCESSORS).is_file() and (inner := _json(folder / _PROCESSORS).get("image_processor")):
        return with_processor(stated, json.dumps(inner))
    return replace(stated, notes=(f"The folder has no {_PROCESSOR}, so check the preprocessing.",))


def _timms(config: dict[str, Any]) -> Stated:
    """As timm's `create_transform` reads it. Older files have the values at the top."""
    values = config.get("pretrained_cfg") or config
    _, height, width = map(int, values["input_size"])
    mean, std = (tuple(map(float, values[key])) for key in ("mean", "std"))
    resize = math.floor(height / (values.get("crop_pct") or 0.875)) if height == width else None
    framing = Framing(
        size=(height, width),
        resize=resize,
        squash=values.get("crop_mode") == "squash",
        interpolation="bilinear" if values.get("interpolation") == "bilinear" else "bicubic",
    )
    name = str(config["architecture"])
    notes: tuple[str, ...] = ()
    if changed := sorted(config.get("model_args", {}).keys() - {"num_classes", "in_chans", "img_size"}):
        notes = (
            f"The config's model_args ({some(changed)}) are not applied. If they matter, use a factory.",
        )
    arch = f"timm:{name}" if catalog.knows("timm", name) else None
    return Stated(arch=arch, framing=framing, mean=mean, std=std, notes=notes)


def _json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except ValueError as error:
        raise Refusal(f"The model's {path.name} is not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise Refusal(f"The model's {path.name} must hold a JSON object.")
    return values
