"""A folder or zip files as one list of files. A zip is read in place, so nothing is ever unpacked."""

import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from conceptloop.errors import Refusal
from conceptloop.images.decode import Unreadable
from conceptloop.images.limits import Limits, in_units

TABLE_SUFFIXES = (".csv", ".tsv")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__"}
# No set of photos shrinks this much, and reading through a zip bomb would take hours.
_MOST_COMPRESSION, _HARMLESS_BYTES = 500, 10**9
_UTF8_NAME = 0x800  # bit 11 of a zip entry's flags


@dataclass(frozen=True, slots=True)
class File:
    path: str  # relative, with forward slashes
    size: int
    reader: Callable[[], bytes]

    def read(self) -> bytes:
        try:
            return self.reader()
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
            raise Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def open_path(path: Path, limits: Limits) -> Iterator[list[File]]:
    """The files of a folder, of a zip, or of the folder that a label table lies in."""
    if path.is_dir():
        yield _within(limits, _walk(path))
    elif not path.is_file():
        raise Refusal(f"There is no folder or file at {path} on the worker's host.")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        files = _within(limits, _walk(path.parent))
        yield [
            file for file in files if file.path == path.name or not file.path.lower().endswith(TABLE_SUFFIXES)
        ]
    else:
        with open_zips({path.name: path}, limits) as files:
            yield files


@contextmanager
def open_zips(zips: Mapping[str, Path], limits: Limits) -> Iterator[list[File]]:
    """The files of the zips, given by name. Of several, such as train.zip and test.zip, each is a folder.

    The zip named "" holds files that came loose, and is no folder.
    """
    several = sum(map(bool, zips)) > 1
    with ExitStack() as stack:
        archives = {name: stack.enter_context(_open_zip(name, path)) for name, path in zips.items()}
        yield _within(
            limits,
            (
                file
                for name, archive in archives.items()
                for file in _members(archive, name, folder=Path(name).stem if several else "")
            ),
        )


def safe_path(name: str) -> str:
    """`name` with forward slashes, if it stays inside the folder that it is relative to."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "\0" in name or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        raise Refusal(f"The name “{name}” points outside its folder. Pack the images again, without it.")
    return "/".join(parts)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def _within(limits: Limits, files: Iterable[File]) -> list[File]:
    kept, size = {}, 0
    for count, file in enumerate(files, 1):
        size += file.size
        if count > limits.files:
            raise Refusal(f"There are more than {limits.files:,} files, which is the limit.")
        if size > limits.unpacked_bytes:
            raise Refusal(f"Unpacked, the files are past the limit of {in_units(limits.unpacked_bytes)}.")
        if file.path in kept:
            raise Refusal(f"Two files are named “{file.path}”. Rename one, or keep them in their folders.")
        kept[file.path] = file
    return [kept[path] for path in sorted(kept)]


def _walk(folder: Path, shown: str = "", above: tuple[Path, ...] = ()) -> Iterator[File]:
    """Follows links, of which datasets are often built, except those that lead in a circle."""
    real = folder.resolve()
    if real in above:
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise Refusal(f"The folder {folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        if _is_clutter(entry.name):
            continue
        path = shown + os.fsencode(entry.name).decode(errors="backslashreplace")
        if entry.is_dir():
            yield from _walk(Path(entry.path), path + "/", (*above, real))
        elif entry.is_file():
            yield File(path, entry.stat().st_size, partial(_read, entry.path))
        elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            yield File(path, 0, partial(_read, entry.path))  # so that the report names the broken link


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as a small file)
        return file.read()


def _open_zip(name: str, path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError, OSError):
        raise Refusal(f"“{name}” is not a zip file, or is cut short. Give a folder or a zip.") from None


def _members(archive: zipfile.ZipFile, name: str, *, folder: str) -> Iterator[File]:
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(_HARMLESS_BYTES, _MOST_COMPRESSION * Path(str(archive.filename)).stat().st_size):
        raise Refusal(
            f"{name} unpacks to {in_units(unpacked)}, past the limit of {_MOST_COMPRESSION} times its size."
        )
    for member in members:
        if member.filename.endswith(("/", "\\")):
            continue
        path = safe_path(_member_name(member))
        if stat.S_ISLNK(member.external_attr >> 16):
            raise Refusal(f"“{path}” in {name} is a link. Pack the files themselves.")
        if member.flag_bits & 1:
            raise Refusal(f"{name} has a password. Pack the images again without one.")
        if not any(map(_is_clutter, path.split("/"))):
            inside = not folder or path.startswith(folder + "/")
            yield File(
                path if inside else f"{folder}/{path}", member.file_size, partial(archive.read, member)
            )


def _member_name(member: zipfile.ZipInfo) -> str:
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS writes UTF-8 names without setting the flag
            return member.filename.encode("cp437").decode()
    return member.filename
