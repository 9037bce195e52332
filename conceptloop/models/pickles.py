"""What `torch.save` wrote, read without importing or calling anything that the file names.

`torch.load(weights_only=True)` is as safe, but refuses pickle protocols other than 2 and any object that it
does not know, which training scripts keep beside their weights all the time.
"""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_MAGIC = 0x1950A86A20F9469CFC6C  # of files from before torch 1.6
_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Inert(dict):
    """Stands in for every function, class and object in a file. It keeps only the items of a dictionary."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_arguments: object) -> None:
        pass

    def _drop(self, *_arguments: object) -> None:
        pass

    __call__ = __setstate__ = append = extend = add = _drop


class _Unpickler(pickle.Unpickler):
    """Tensors come out as views of `storages`, which are still to be filled."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages: dict[str, Tensor] = {}
        self.names: set[str] = set()
        self._room = room  # bytes: a damaged file must not claim more memory than it has content

    def find_class(self, module: str, name: str) -> Any:
        self.names.add(f"{module}.{name}")
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: _view(storage, offset, size, stride)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
        return _STORAGES[name] if module == "torch" and name in _STORAGES else _Inert

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] != "storage":  # the source of a module's class, in the old format
            return _Inert
        _, kind, key, _, count, *_ = saved
        dtype = kind if isinstance(kind, torch.dtype) else torch.uint8
        if key not in self.storages:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                raise EOFError
            self.storages[key] = torch.zeros(count, dtype=dtype)
        return self.storages[key] if dtype is kind else None


def read_pickle(path: Path) -> tuple[object, set[str]]:
    """The saved value, and the names of the Python objects that it mentions. Damage raises any error."""
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            with archive.open(f"{folder}/data.pkl") as file:
                reader = _Unpickler(file, size)
                value = reader.load()
            for key, storage in reader.storages.items():
                with archive.open(f"{folder}/data/{key}") as file:
                    _fill(storage, file.read)
        return value, reader.names
    with path.open("rb") as file:
        if _Unpickler(file, 0).load() != _MAGIC:
            raise pickle.UnpicklingError
        for _ in ("version", "system"):
            _Unpickler(file, 0).load()
        reader = _Unpickler(file, size)
        value = reader.load()
        for key in _Unpickler(file, 0).load():
            file.read(8)  # its length
            _fill(reader.storages[key], file.read)
    return value, reader.names


def _view(
    storage: Tensor | None, offset: int, size: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor | None:
    return None if storage is None else storage.as_strided(size, stride, offset)


def _fill(storage: Tensor, read: Callable[[int], bytes]) -> None:
    if storage.numel():
        storage.view(torch.uint8).numpy().data[:] = read(storage.nbytes)
