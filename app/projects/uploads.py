"""Takes in any number of files as they arrive, in constant memory.

Starlette's form parser keeps every file open and up to 1 MB of each in memory. Here, loose images go
straight into one zip on disk, so that a worker always reads zips.
"""

import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import now, transaction
from conceptloop.app.errors import Refusal, TooLarge
from conceptloop.app.projects.limits import limits, upload_limit
from conceptloop.app.projects.records import Upload
from conceptloop.app.settings import settings
from conceptloop.images.archives import is_archive
from conceptloop.images.limits import in_units
from conceptloop.images.sources import safe_path

_KEPT = timedelta(days=1)  # for an upload that no import has taken
_NOT_A_FORM = "Send the files as multipart/form-data, in fields named “images” and “weights”."


def check_size(size: int) -> None:
    if size > upload_limit():
        raise TooLarge(f"The upload is past the limit of {in_units(upload_limit())}.")


class Receiver:
    def __init__(self, boundary: bytes, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._zips: dict[str, Path] = {}
        self._weights: Path | None = None
        self._loose: zipfile.ZipFile | None = None
        self._names: set[str] = set()
        self._size = 0
        self._complete = False
        self._headers: list[list[bytes]] = []
        self._target: IO[bytes] | None = None
        self._parser = MultipartParser(
            boundary,
            {
                "on_part_begin": self._headers.clear,
                "on_header_begin": lambda: self._headers.append([b"", b""]),
                "on_header_field": lambda data, start, end: self._extend_header(0, data[start:end]),
                "on_header_value": lambda data, start, end: self._extend_header(1, data[start:end]),
                "on_headers_finished": self._open_part,
                "on_part_data": self._write_part,
                "on_part_end": self.close_part,
                "on_end": lambda: setattr(self, "_complete", True),
            },
        )

    def write(self, chunk: bytes) -> None:
        self._size += len(chunk)
        check_size(self._size)
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise Refusal(_NOT_A_FORM) from None

    def store(self, user_id: int) -> Upload:
        if not self._complete:
            raise Refusal("The upload was cut off. Send it again.")
        if not (self._zips or self._weights):
            raise Refusal(f"No files came. {_NOT_A_FORM}")
        if self._loose:
            self._loose.close()
        upload = Upload(
            id=uuid.uuid4().hex, user_id=user_id, zips=list(self._zips), has_weights=bool(self._weights)
        )
        with transaction() as db:  # first, so that files that are stored only in part get swept too
            db.add(upload)
        for name, key in upload.zip_keys.items():
            storage.put(key, self._zips[name])
        if self._weights:
            storage.put(upload.weights_key, self._weights)
        return upload

    def close_part(self) -> None:
        if self._target:
            self._target.close()
        self._target = None

    def _extend_header(self, side: int, data: bytes) -> None:
        self._headers[-1][side] += data

    def _open_part(self) -> None:
        headers = {name.lower(): value for name, value in self._headers}
        _, options = parse_options_header(headers.get(b"content-disposition"))
        field, name = options.get(b"name"), options.get(b"filename", b"").decode(errors="replace")
        if not name:  # a file field that was left empty
            return
        if field == b"weights" and self._weights is None:
            self._weights = self._folder / "weights"
            self._target = self._weights.open("wb")
        elif field == b"images":
            self._target = self._open_image(safe_path(name.replace("%22", '"')))  # as browsers escape it
        else:
            raise Refusal(f"{_NOT_A_FORM} There can be one file of weights.")

    def _open_image(self, name: str) -> IO[bytes]:
        if name in self._names:
            raise Refusal(f"Two files are named “{name}”. Send the folders that they are in.")
        self._names.add(name)
        if len(self._names) > limits().files:
            raise TooLarge(f"There are more than {limits().files:,} files, which is the limit.")
        if is_archive(name) and "/" not in name:
            self._zips[name] = self._folder / f"{len(self._zips)}.zip"
            return self._zips[name].open("wb")
        if self._loose is None:
            self._zips[""] = self._folder / "loose.zip"
            self._loose = self._stack.enter_context(zipfile.ZipFile(self._zips[""], "w"))
        return self._loose.open(name, "w", force_zip64=True)

    def _write_part(self, data: bytes, start: int, end: int) -> None:
        if self._target:
            self._target.write(data[start:end])


@contextmanager
def receiving(content_type: str | None) -> Iterator[Receiver]:
    kind, options = parse_options_header(content_type)
    if kind != b"multipart/form-data" or not 0 < len(options.get(b"boundary", b"")) <= 200:
        raise Refusal(_NOT_A_FORM)
    with ExitStack() as stack:
        # In the home, since /tmp is often memory.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="upload-", dir=settings().home))
        receiver = Receiver(options[b"boundary"], Path(folder), stack)
        try:
            yield receiver
        finally:
            receiver.close_part()  # a zip cannot be closed while one of its members is open


def sweep(db: Session) -> None:
    """Deletes the uploads that nobody came back for, and those that a server died in the middle of."""
    for folder in settings().home.glob("upload-*"):
        with suppress(FileNotFoundError):  # one that has just ended
            if folder.stat().st_mtime < (now() - _KEPT).timestamp():
                shutil.rmtree(folder)
    for upload in db.scalars(
        select(Upload).where(Upload.project_id.is_(None), Upload.created_at < now() - _KEPT)
    ).all():
        storage.delete_prefix(upload.prefix)
        db.delete(upload)
