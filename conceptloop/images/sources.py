"""A folder or archives as one list of files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from conceptloop.errors import Refusal
from conceptloop.images.archives import DAMAGE, Member, open_archive, without_suffix
from conceptloop.images.kinds import SUFFIXES, TABLE_SUFFIXES, Unreadable
from conceptloop.images.limits import Limits

_CLUTTER = re.compile(
    r"(?:^|/)(?:\.|(?:__macosx|thumbs\.db|desktop\.ini|@eadir|\$recycle\.bin|__pycache__)(?:/|$))", re.I
)


@dataclass(frozen=True, slots=True)
class File:
    path: str  # relative, with forward slashes
    size: int
    reader: Callable[[], bytes]
    peeker: Callable[[int], bytes] | None = None  # reads only the first bytes
    # `patients.conceal` sets these two.
    dicom: bool = False
    patient: str | None = None  # a pseudonym

    @property
    def is_image(self) -> bool:
        return self.dicom or self.path.lower().endswith(SUFFIXES)

    def read(self) -> bytes:
        return _guarded(self.reader)

    def start(self, size: int) -> bytes:
        return _guarded(partial(self.peeker, size)) if self.peeker else self.read()[:size]


def _guarded(reader: Callable[[], bytes]) -> bytes:
    try:
        return reader()
    except DAMAGE as error:  # without its words, which name the file as it was before it got a pseudonym
        raise Unreadable(
            f"cannot be read: {getattr(error, 'strerror', None) or 'its archive is damaged'}"
        ) from None


@contextmanager
def open_path(path: Path, limits: Limits, *, scratch: Path | None = None) -> Iterator[list[File]]:
    """The files of a folder, of an archive, or of the folder that a label table lies in."""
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
        with open_zips({path.name: path}, limits, scratch=scratch) as files:
            yield files


@contextmanager
def open_zips(
    zips: Mapping[str, Path], limits: Limits, *, scratch: Path | None = None
) -> Iterator[list[File]]:
    """The files of zips and tars, by name. Of several, such as train.zip and test.zip, each is a folder.

    The zip named "" holds files that came loose, and is no folder. A compressed tar is spooled to `scratch`.
    """
    several = sum(map(bool, zips)) > 1
    with ExitStack() as stack:
        yield _within(
            limits,
            (
                file
                for name, path in zips.items()
                for file in _files_of(
                    open_archive(name, path, stack, limits, scratch), without_suffix(name) if several else ""
                )
            ),
        )


def safe_path(name: str) -> str:
    """`name` with forward slashes, if it stays inside the folder that it is relative to."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "\0" in name or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
        raise Refusal(f"The name “{name}” points outside its folder. Pack the images again, without it.")
    return "/".join(parts)


def _within(limits: Limits, files: Iterable[File]) -> list[File]:
    kept, size = {}, 0
    for count, file in enumerate(files, 1):
        size += file.size
        if count > limits.files:
            raise Refusal(f"There are more than {limits.files:,} files, which is the limit.")
        limits.check_bytes(size)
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
        if _CLUTTER.match(entry.name):
            continue
        path = shown + os.fsencode(entry.name).decode(errors="backslashreplace")
        if entry.is_dir():
            yield from _walk(Path(entry.path), path + "/", (*above, real))
        elif entry.is_file():
            read = partial(_read, entry.path)
            yield File(path, entry.stat().st_size, read, read)
        elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            yield File(path, 0, partial(_read, entry.path))  # so that the report names the broken link


def _read(path: str, size: int = -1) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as a small file)
        return file.read(size)


def _files_of(members: Iterable[Member], folder: str) -> Iterator[File]:
    for name, size, read in members:
        path = safe_path(name)
        if not _CLUTTER.search(path):
            inside = not folder or path.startswith(folder + "/")
            yield File(path if inside else f"{folder}/{path}", size, read, read)
