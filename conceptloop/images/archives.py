"""The members of zip and tar files. They are read in place, so no name in an archive is ever written to."""

import copy
import errno
import lzma
import os
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import inflate64

from conceptloop.errors import Refusal
from conceptloop.images.limits import Limits, in_units

Member = tuple[str, int, Callable[..., bytes]]  # name, size, and what reads it whole or its first bytes
DAMAGE = (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
# No set of photos shrinks this much, and reading through a zip bomb would take hours.
_MOST_COMPRESSION, _HARMLESS_BYTES = 500, 10**9
_UTF8_NAME = 0x800  # bit 11 of a zip entry's flags
_DEFLATE64 = 9
# Windows writes names in the code page of its language, and macOS in UTF-8. Neither says so.
_NAME_ENCODINGS = ("utf-8", "cp932", "gb18030", "cp949", "big5", "cp866", "cp437", "cp850", "cp852")


def is_archive(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name)


def open_archive(
    name: str, path: Path, stack: ExitStack, limits: Limits, scratch: Path | None
) -> Iterator[Member]:
    """The content tells the kind, whatever the `name`. Members can be read until `stack` closes."""
    try:
        # A tar is asked for first, since one that ends in a zip also passes for a zip.
        if tarfile.is_tarfile(path):
            yield from _tar_members(name, _plain_tar(name, path, stack, limits, scratch))
        else:
            yield from _zip_members(name, stack.enter_context(zipfile.ZipFile(path)), path)
    except (*DAMAGE, tarfile.TarError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise Refusal(f"“{name}” cannot be read: {error.strerror}.") from None
        raise Refusal(
            f"“{name}” is not a zip or tar file, or is cut short. Give a folder or a zip."
        ) from None


def _check_growth(name: str, path: Path, unpacked: int) -> None:
    if unpacked > max(_HARMLESS_BYTES, _MOST_COMPRESSION * path.stat().st_size):
        raise Refusal(
            f"{name} unpacks to {in_units(unpacked)}, past the limit of {_MOST_COMPRESSION} times its size."
        )


def _link(member: str, name: str) -> Refusal:
    return Refusal(f"“{member}” in {name} is a link. Pack the files themselves.")


def _zip_members(name: str, archive: zipfile.ZipFile, path: Path) -> Iterator[Member]:
    members = archive.infolist()
    _check_growth(name, path, sum(member.file_size for member in members))
    # As stored: `zipfile` reads an unmarked name as code page 437, which keeps every byte.
    unmarked = {
        member.filename: member.orig_filename.encode("cp437")
        for member in members
        if not (member.flag_bits & _UTF8_NAME or member.filename.isascii())
        and member.filename == member.orig_filename
    }
    encoding = _encoding_of(list(unmarked.values()))
    for member in members:
        stored = None if member.flag_bits & _UTF8_NAME else unmarked.get(member.filename)
        text = stored.decode(encoding, "replace") if stored else member.filename
        if text.endswith(("/", "\\")):
            continue
        if stat.S_ISLNK(member.external_attr >> 16):
            raise _link(text, name)
        if member.flag_bits & 1:
            raise Refusal(f"{name} has a password. Pack the images again without one.")
        yield text, member.file_size, partial(_read_zipped, archive, member)


def _encoding_of(names: list[bytes]) -> str:
    """Each word counts once: a folder's name would otherwise repeat with every file, and skew the counts."""
    if not names:
        return "utf-8"
    import chardet  # here, since most archives never need it

    words = dict.fromkeys(word for name in names for word in re.split(rb"[/.]", name) if not word.isascii())
    sample = b"\n".join(islice(words, 2000))
    return (
        chardet.detect(sample, include_encodings=_NAME_ENCODINGS, no_match_encoding="cp437")["encoding"]
        or "cp437"
    )


def _read_zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int = -1) -> bytes:
    if member.compress_type != _DEFLATE64:
        with archive.open(member) as file:
            return file.read(size)
    # Windows uses Deflate64 past 2 GB. `zipfile` lacks it, so we ask it for the stored bytes.
    raw = copy.copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC
    wanted = member.file_size + 1 if size < 0 else size
    inflater, data = inflate64.Inflater(), bytearray()
    with archive.open(raw) as file:
        while len(data) < wanted and (piece := file.read(4096)):  # small, since a piece may grow 20,000-fold
            data += inflater.inflate(piece)
    if size < 0 and zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
    return bytes(data[:wanted])


def _plain_tar(name: str, path: Path, stack: ExitStack, limits: Limits, scratch: Path | None) -> IO[bytes]:
    """A compressed tar can be read only from its start, so it is first spooled to one nameless file."""
    file = stack.enter_context(path.open("rb"))
    with tarfile.open(fileobj=file) as tar:
        if tar.fileobj is file:
            return file
        spool = stack.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
        tar.fileobj.seek(0)
        while piece := tar.fileobj.read(2**20):
            spool.write(piece)
            _check_growth(name, path, spool.tell())
            limits.check_bytes(spool.tell() - limits.files * 4 * tarfile.BLOCKSIZE)  # less the headers
    return spool


def _tar_members(name: str, file: IO[bytes]) -> Iterator[Member]:
    file.seek(0)
    places: dict[str, tuple[int, int]] = {}
    with tarfile.open(fileobj=file, mode="r:", encoding="utf-8", errors="replace") as tar:
        for member in tar:
            if member.isreg() and not member.issparse():
                places[member.name] = member.offset_data, member.size
            elif member.islnk() and member.linkname in places:  # tar's way to store one file under two names
                places[member.name] = places[member.linkname]
            elif member.isdir():
                continue
            else:
                raise _link(member.name, name)
            offset, size = places[member.name]
            yield member.name, size, partial(_read_span, file, offset, size)
        # `tarfile` takes a damaged or missing header for the end, which would lose files in silence.
        if _read_span(file, tar.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError


def _read_span(file: IO[bytes], offset: int, length: int, size: int = -1) -> bytes:
    return os.pread(file.fileno(), length if size < 0 else min(size, length), offset)
