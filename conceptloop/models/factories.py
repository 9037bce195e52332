"""A user's own network, built by a function in a Python file on the worker's host."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from torch import nn

from conceptloop.errors import Refusal
from conceptloop.runtime.device_errors import is_device_error


def from_factory(arch: str, outputs: int) -> tuple[nn.Module, list[str]]:
    """The network, and the lines of Python that build it."""
    file, _, function = arch.rpartition(":")
    path = Path(file)
    if not path.is_file():
        raise Refusal(f"There is no file {path} on the worker's host.")
    try:
        with _imported(path.resolve()) as (name, module):
            factory = getattr(module, function)
            count = inspect.signature(factory).parameters.get("num_classes")
            options = {"num_classes": outputs} if count and count.default is count.empty else {}
            network = factory(**options)
    except Exception as error:
        if is_device_error(error):
            raise
        raise Refusal(f"The factory {arch} failed: {type(error).__name__}: {error}") from error
    if not isinstance(network, nn.Module):
        raise Refusal(f"The factory {arch} must return an nn.Module, not {type(network).__name__}.")
    arguments = ", ".join(f"{key}={value}" for key, value in options.items())
    return network, [f"from {name} import {function}", f"model = {function}({arguments})"]


@contextmanager
def _imported(path: Path) -> Iterator[tuple[str, ModuleType]]:
    """A file's name as a module, and the module. It can import its neighbours, and the package that it is in.

    The user's modules are forgotten afterwards: next month's factory has others under the same names.
    """
    root = _root(path)
    *packages, stem = path.relative_to(root).with_suffix("").parts
    spec = importlib.util.spec_from_file_location(".".join([*packages, f"conceptloop_factory_{stem}"]), path)
    assert spec and spec.loader
    search, before = sys.path[:], set(sys.modules)
    sys.path[:0] = [str(root), str(path.parent)]
    importlib.invalidate_caches()
    if packages and packages[0] not in before and not (root / packages[0] / "__init__.py").is_file():
        # Without an __init__.py, it would lose to any installed package of its name.
        package = sys.modules[packages[0]] = importlib.util.module_from_spec(ModuleSpec(packages[0], None))
        package.__path__ = [str(root / packages[0])]
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        yield ".".join([*packages, stem]), module
    finally:
        new = set(sys.modules) - before
        theirs = {
            name for name in new if "." not in name and _folder(sys.modules[name]) in (root, path.parent)
        }
        sys.path[:] = search
        for name in new:
            if name.partition(".")[0] in theirs and name != spec.name:
                del sys.modules[name]


def _root(path: Path) -> Path:
    """The folder above the file's package. Without an __init__.py, the file's imports tell of one."""
    source = path.read_bytes()
    root = path.parent
    for depth, folder in enumerate(path.parents[:-1]):
        dotted = ".".join(path.parent.relative_to(folder.parent).parts[:2]).encode()
        named = re.search(rb"^\s*(from|import)\s+%s\b" % re.escape(dotted), source, re.MULTILINE)
        relative = re.search(rb"^\s*from\s+\.{%d}" % (depth + 1), source, re.MULTILINE)
        # A script may lie in a folder that is called like a library, or like its neighbour.
        taken = folder.name in sys.modules or (path.parent / f"{folder.name}.py").is_file()
        if (root == folder and (folder / "__init__.py").is_file()) or relative or (named and not taken):
            root = folder.parent
    return root


def _folder(module: ModuleType) -> Path | None:
    """Where a module was found."""
    names = vars(module) if isinstance(module, ModuleType) else {}
    place = next(iter(names.get("__path__") or ()), None) or names.get("__file__")
    return Path(place).parent if isinstance(place, str) else None
