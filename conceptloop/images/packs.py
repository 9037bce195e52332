"""Decodes many files on all cores, a pack at a time, so that memory does not grow with their number."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from conceptloop.images.decode import Trait, decode, value_range
from conceptloop.images.entries import Entry, Skipped
from conceptloop.images.framing import Framing, Window, window_for
from conceptloop.images.kinds import Unreadable, is_dicom
from conceptloop.images.limits import in_units
from conceptloop.images.lookalikes import thumbnail
from conceptloop.images.sources import File

_PACK_FILES = 64
_PACK_BYTES = 16 * 2**20
_BYTES_PER_PIXEL = 8  # four channels of 16 bits, uncompressed

Store = Callable[[int, bytes, bytes], None]  # a pack's number, its raw pictures and its originals


@dataclass(frozen=True, slots=True)
class Packed:
    entry: Entry
    sha256: str
    traits: tuple[Trait, ...]
    pack: int
    position: int  # among the pack's pictures
    offset: int  # within the pack's originals
    length: int
    columns: dict[str, str]  # what the file itself says
    thumbnail: np.ndarray  # for finding look-alikes


@dataclass
class Packing:
    images: list[Packed] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    window: Window | None = None


def pack(
    entries: Sequence[Entry],
    framing: Framing,
    store: Store,
    *,
    max_pixels: int,
    progress: Callable[[float], None] = lambda share: None,
) -> Packing:
    """Threads suffice: Pillow releases the interpreter lock while it decodes and resizes."""
    window = _SharedWindow(framing.window, [entry.file for entry in entries], max_pixels)

    def pack_one(number: int, batch: list[Entry]) -> Packing:
        pictures: list[memoryview] = []
        result, originals, offset = Packing(), [], 0
        for entry in batch:
            try:
                data = _read(entry.file, max_pixels)
                photo = decode(data, window=window, max_pixels=max_pixels)
                original = _without_patient(data)
            except Unreadable as reason:
                result.skipped.append(Skipped(entry.file.path, str(reason), "unreadable"))
                continue
            digest, picture = hashlib.sha256(data).hexdigest(), photo.picture(framing)
            place = number, len(pictures), offset, len(original)
            result.images.append(
                Packed(entry, digest, photo.traits, *place, photo.columns, thumbnail(picture))
            )
            pictures.append(picture.data)
            originals.append(original)
            offset += len(original)
        if pictures:
            store(number, b"".join(pictures), b"".join(originals))
        return result

    batches = list(_batches(entries, framing))
    packing = Packing()
    pool = ThreadPoolExecutor(_cores())
    try:
        for done, part in enumerate(pool.map(pack_one, range(len(batches)), batches), 1):
            packing.images += part.images
            packing.skipped += part.skipped
            progress(done / len(batches))
    finally:
        pool.shutdown(cancel_futures=True)
    packing.window = window.value
    return packing


class _SharedWindow:
    """The dataset's scale for 16-bit images, found when the first of them turns up."""

    def __init__(self, value: Window | None, files: Sequence[File], max_pixels: int) -> None:
        self.value, self._files, self._max_pixels = value, files, max_pixels
        self._lock = threading.Lock()

    def __call__(self) -> Window:
        with self._lock:
            if self.value is None:
                with ThreadPoolExecutor(_cores()) as pool:
                    lows, highs = zip(*filter(None, pool.map(self._range, self._files)), strict=True)
                self.value = window_for(min(lows), max(highs))
            return self.value

    def _range(self, file: File) -> Window | None:
        with suppress(Unreadable):  # reported when its own turn comes
            return value_range(_read(file, self._max_pixels), max_pixels=self._max_pixels)
        return None


def _read(file: File, max_pixels: int) -> bytes:
    if file.size > _BYTES_PER_PIXEL * max_pixels + 2**20:
        raise Unreadable(f"has {in_units(file.size)}, too much for the limit of {max_pixels:,} pixels")
    return file.read()


def _without_patient(data: bytes) -> bytes:
    """What is never stored cannot be served, exported or backed up."""
    if not is_dicom(data):
        return data
    from conceptloop.images import dicom

    return dicom.stripped(data)


def _batches(entries: Sequence[Entry], framing: Framing) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.file.size + 3 * framing.size[0] * framing.size[1]
        if len(batch) == _PACK_FILES or size >= _PACK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 32)
