"""Files, in a folder or on S3. A key is written once, and then a record refers to it.

A file is deleted only after the commit that drops its last record. Backups rely on both orders.
"""

import io
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import IO, Any

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from conceptloop.app.errors import DiskFull, Unavailable
from conceptloop.app.settings import settings

_CHUNK = 1 << 20
_SILENCE = 30  # seconds without a byte from S3, after which a request has failed
_RETRYING = 10  # seconds; the default would hang a page for 3 minutes
_SLOWEST = 50_000  # bytes a second; a slower upload is taken for a dead one
_SMALLEST_PART, _MOST_PARTS = 5 << 20, 10_000  # S3's limits for an upload in parts
_PARTS_AT_ONCE = 6
_WATCHES = "watches/"
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "http1_only", "http2_only"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "pool_idle_timeout", "user_agent"),
)


class Missing(Unavailable):
    """The storage answers, but lacks a file. So does a share that is not mounted."""


@cache
def folder() -> Path | None:
    """Where the files are, or None if they are on S3."""
    place = settings().storage
    if place is None:
        return settings().home / "storage"
    return None if place.startswith("s3://") else Path(place).expanduser().absolute()


@cache
def store(patience: int = 1) -> LocalStore | S3Store:
    """`patience` multiplies how long S3 may stay silent."""
    if path := folder():
        # A folder named by the setting may be a share that is not mounted, so only our own is created.
        return LocalStore(path, mkdir=settings().storage is None, automatic_cleanup=True)
    # Once it is given options, obstore no longer reads any of them from the environment.
    options: Any = {name: value for name in _CLIENT_OPTIONS if (value := os.getenv(f"AWS_{name.upper()}"))}
    # `timeout` covers a whole body, and cannot be switched off.
    options |= {"timeout": timedelta(days=30), "read_timeout": timedelta(seconds=_SILENCE * patience)}
    retrying: Any = {"retry_timeout": timedelta(seconds=_RETRYING)}
    return S3Store.from_url(str(settings().storage), client_options=options, retry_config=retrying)


@contextmanager
def plain_errors(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Missing(f"The storage lacks the file {key}. Check that it is connected.") from error
    except (BaseError, OSError) as error:
        if "No space left on device" in str(error):  # obstore passes on no error number
            raise DiskFull from error
        raise Unavailable("The storage cannot be reached. Check that it is connected.") from error


def put(key: str, content: bytes | Path | IO[bytes]) -> None:
    """All or nothing: no reader ever sees half a file. Once this returns, the file outlasts a power cut."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            put(key, file)
        return
    if not is_key(key):
        raise ValueError(f"{key} is not a storage key")
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    with plain_errors(key):
        if root := folder():
            store()  # creates the folder, or finds that it is away
            _write(root, key, source)
        else:
            _upload(key, source)


def get(key: str) -> bytes:
    with plain_errors(key):
        return bytes(store().get(key).bytes())


def get_range(key: str, start: int, length: int) -> bytes:
    with plain_errors(key):
        return bytes(store().get_range(key, start=start, length=length))


def stream(key: str) -> Iterator[bytes]:
    """Fails at once if the file is missing, before a response has begun."""
    with plain_errors(key):
        chunks = store().get(key).stream(_CHUNK)

    def read() -> Iterator[bytes]:
        with plain_errors(key):
            yield from map(bytes, chunks)

    return read()


def keys(prefix: str) -> Iterator[str]:
    """Every key under the folder `prefix`, in no particular order."""
    with plain_errors(prefix):
        for batch in store().list(prefix or None, chunk_size=1000):
            yield from (entry["path"] for entry in batch)


def is_key(name: str) -> bool:
    return not {"", ".", ".."} & set(name.split("/"))


def is_lasting(key: str) -> bool:
    """Other files come and go while work runs, and a backup leaves them out."""
    return "/checkpoints/" not in key and not key.startswith(_WATCHES)


def delete_prefix(prefix: str) -> None:
    if not prefix.strip("/"):
        raise ValueError("an empty prefix would delete everything")
    found = list(keys(prefix))
    if any(map(is_lasting, found)):
        _delete(list(keys(_WATCHES)))
    _delete(found)
    if root := folder():  # a writer that was killed leaves a file that no listing shows
        for unfinished in (root / prefix).glob("**/*#*"):
            unfinished.unlink(missing_ok=True)


@contextmanager
def watching_deletions() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether anyone, on any host, has meanwhile begun to delete a lasting file.

    The watch is an empty file, which they delete first. So nobody waits for a watcher, or minds a dead one.
    """
    key = _WATCHES + uuid.uuid4().hex
    put(key, b"")
    try:
        yield lambda: key not in keys(_WATCHES)
    finally:
        with suppress(Unavailable):
            _delete([key])


def check() -> None:
    """Raise `Unavailable` unless the storage answers."""
    with plain_errors(""):
        store().list_with_delimiter("health")
    if (path := folder()) and not path.is_dir():
        raise Unavailable(f"The storage folder {path} is missing.")


def flush(path: Path) -> None:
    """Puts a file's content on disk, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write(root: Path, key: str, source: IO[bytes]) -> None:
    """obstore would do the same, but without flushing."""
    target = root / key
    folders = [root / parent for parent in Path(key).parents]
    for parent in reversed(folders[:-1]):
        parent.mkdir(exist_ok=True)
    unfinished = target.with_name(f"{target.name}#{uuid.uuid4().int}")  # obstore lists no such name
    try:
        with unfinished.open("wb") as file:
            shutil.copyfileobj(source, file, _CHUNK)
        flush(unfinished)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
    for parent in folders:  # all of them: whoever made one just now may not have flushed it yet
        flush(parent)


def _upload(key: str, source: IO[bytes]) -> None:
    start = source.tell()
    size = source.seek(0, os.SEEK_END) - start
    source.seek(start)
    part = max(_SMALLEST_PART, -(-size // _MOST_PARTS))
    # S3 is silent until it has a whole part. Powers of two keep the number of clients small.
    sending = min(size, part * _PARTS_AT_ONCE) // _SLOWEST
    patience = 1 << int(sending / _SILENCE).bit_length()
    store(patience).put(
        key, source, use_multipart=size > part, chunk_size=part, max_concurrency=_PARTS_AT_ONCE
    )


def _delete(found: list[str]) -> None:
    while found:
        with plain_errors(found[0]):
            try:
                store().delete(found)
                return
            except FileNotFoundError:  # in a folder, when someone else is deleting the same files
                root = folder()
                if root is None:
                    raise
                found = [key for key in found if (root / key).exists()]
