"""Files, in a folder or on S3. A key is written once, and then a record refers to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import IO

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from conceptloop.app.errors import DiskFull, Unavailable
from conceptloop.app.settings import settings

_CHUNK = 1 << 20


@cache
def folder() -> Path | None:
    """Where the files are, or None if they are on S3."""
    place = settings().storage
    if place is None:
        return settings().home / "storage"
    return None if place.startswith("s3://") else Path(place).expanduser().absolute()


@cache
def store() -> LocalStore | S3Store:
    if path := folder():
        # A folder named by the setting may be a share that is not mounted, so only our own is created.
        return LocalStore(path, mkdir=settings().storage is None, automatic_cleanup=True)
    # The default is to retry for 3 minutes, which is too long for a page to hang.
    return S3Store.from_url(str(settings().storage), retry_config={"retry_timeout": timedelta(seconds=10)})


@contextmanager
def plain_errors(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Unavailable(f"The storage lacks the file {key}. Check that it is connected.") from error
    except (BaseError, OSError) as error:
        if "No space left on device" in str(error):  # obstore passes on no error number
            raise DiskFull from error
        raise Unavailable("The storage cannot be reached. Check that it is connected.") from error


def put(key: str, content: bytes | Path | IO[bytes]) -> None:
    """All or nothing: no reader ever sees half a file."""
    with plain_errors(key):
        store().put(key, content)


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


def delete_prefix(prefix: str) -> None:
    if not prefix.strip("/"):
        raise ValueError("an empty prefix would delete everything")
    found = list(keys(prefix))
    with plain_errors(prefix):
        store().delete(found)


def check() -> None:
    """Raise `Unavailable` unless the storage answers."""
    with plain_errors(""):
        store().list_with_delimiter("health")
    if (path := folder()) and not path.is_dir():
        raise Unavailable(f"The storage folder {path} is missing.")
