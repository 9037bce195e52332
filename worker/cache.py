"""Stored files as local files. A folder is read in place; S3 goes through a bounded cache.

A file that is in use carries a shared lock, which ends with its process however that ends.
"""

import fcntl
import hashlib
import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from conceptloop.app import storage
from conceptloop.app.settings import settings

_SLACK = 0.1  # of the limit: listing the cache is slow, so it is trimmed this far, and then left to fill
_lock = threading.Lock()
_room: dict[Path, float] = {}  # bytes that this process may add before it has to look again


def read(key: str) -> bytes:
    with held(key) as file, storage.plain_errors(key):
        return file.read_bytes()


def path(key: str) -> Path:
    """Open it soon: once the cache is full, the files that were used longest ago go."""
    if folder := storage.folder():
        with storage.plain_errors(key):
            (folder / key).stat()  # so that a share that is away is not taken for a damaged file
        return folder / key
    with held(key) as cached:
        return cached


@contextmanager
def held(key: str) -> Iterator[Path]:
    """The file stays until the block ends. Meanwhile it does not count towards the cache's limit."""
    if storage.folder():
        yield path(key)
        return
    cached = _place(key)
    with _open(cached) or _added(cached, storage.stream(key)):
        yield cached


def remember(name: str, content: bytes) -> None:
    """Keeps something that can be computed again, on this host, for as long as the cache has room."""
    with _added(_place(f"/{name}"), [content]):
        pass


def recall(name: str) -> bytes | None:
    if file := _open(_place(f"/{name}")):  # no storage key begins so
        with file:
            return file.read()
    return None


def _place(name: str) -> Path:
    return settings().home / "cache" / hashlib.sha256(name.encode()).hexdigest()


def _open(cached: Path) -> IO[bytes] | None:
    try:
        file = cached.open("rb", buffering=0)
    except FileNotFoundError:
        return None
    fcntl.flock(file, fcntl.LOCK_SH)
    if os.fstat(file.fileno()).st_nlink:  # or it was evicted just before the lock
        os.utime(file.fileno())
        return file
    file.close()
    return None


@contextmanager
def _added(cached: Path, chunks: Iterable[bytes]) -> Iterator[None]:
    cached.parent.mkdir(parents=True, exist_ok=True)
    partial = cached.with_suffix(f".{uuid.uuid4().hex}")
    with partial.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        try:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file under the right name
            partial.replace(cached)
        finally:
            partial.unlink(missing_ok=True)
        with _lock:
            _room[cached.parent] = _room.get(cached.parent, 0) - file.tell()
            if _room[cached.parent] < 0:
                _room[cached.parent] = _trim(cached.parent, fresh=file.tell())
        yield


def _trim(folder: Path, *, fresh: int) -> float:
    """Leaves space for `fresh` bytes that are still held. Returns the room now free for this process."""
    limit = settings().cache_gb * 1e9
    files = []
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # another job may be trimming too
            status = file.stat()
            files.append((status.st_mtime_ns, status.st_size, file))
    room = limit * (1 - _SLACK)
    if sum(size for _, size, _ in files) > room:
        room -= fresh
        for _, size, file in sorted(files, reverse=True):
            with suppress(FileNotFoundError, BlockingIOError), file.open("rb", buffering=0) as opened:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                room -= size
                if room < 0:
                    file.unlink()
    return limit * _SLACK
