"""Stored files as local files. A folder is read in place; S3 goes through a bounded cache."""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from conceptloop.app import storage
from conceptloop.app.settings import settings

_SLACK = 0.1  # of the limit: listing the cache is slow, so it is trimmed this far, and then left to fill
_lock = threading.Lock()
_room: dict[Path, float] = {}  # bytes that this process may add before it has to look again


def read(key: str) -> bytes:
    with storage.plain_errors(key):
        return path(key).read_bytes()


def path(key: str) -> Path:
    """Open it soon: once the cache is full, the files that were used longest ago go."""
    if folder := storage.folder():
        with storage.plain_errors(key):
            (folder / key).stat()  # so that a share that is away is not taken for a damaged file
        return folder / key
    cached = _folder() / hashlib.sha256(key.encode()).hexdigest()
    try:
        os.utime(cached)
    except FileNotFoundError:
        _fetch(key, cached)
    return cached


def _folder() -> Path:
    return settings().home / "cache"


def _fetch(key: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as partial:
        partial.writelines(storage.stream(key))
        size = partial.tell()
    Path(partial.name).replace(target)
    with _lock:
        _room[target.parent] = _room.get(target.parent, 0) - size
        if _room[target.parent] < 0:
            _room[target.parent] = _trim(keep=target)


def _trim(keep: Path) -> float:
    """Returns the room that is now free for this process."""
    limit = settings().cache_gb * 1e9
    files = []
    for file in keep.parent.iterdir():
        with suppress(FileNotFoundError):  # another job may be trimming too
            status = file.stat()
            files.append((status.st_mtime_ns, status.st_size, file))
    total = sum(size for _, size, _ in files)
    for _, size, file in sorted(files):
        if total <= limit * (1 - _SLACK):
            break
        if file != keep:
            file.unlink(missing_ok=True)
            total -= size
    return limit * _SLACK
