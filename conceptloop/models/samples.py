"""A few labelled photos, on which a model is tried before all of them are read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conceptloop.images.decode import decode
from conceptloop.images.entries import Entry
from conceptloop.images.framing import Framing, Size
from conceptloop.images.packs import pack
from conceptloop.runtime.data import Dataset, sample_rows

_PHOTOS = 128  # or 4 of each class, if that is more


class Sample:
    """Equally many readable photos of each class, and none that is held out if there are others."""

    def __init__(
        self, entries: Sequence[Entry], classes: Sequence[str], framing: Framing, *, max_pixels: int
    ) -> None:
        places = {name: label for label, name in enumerate(classes)}
        pool = [entry for entry in entries if entry.split in (None, "train", "val")] or entries
        rows = sample_rows(np.array([places[entry.label] for entry in pool]), max(_PHOTOS, 4 * len(classes)))
        self._max_pixels = max_pixels
        self._entries, pictures, self.framing = self._read([pool[row] for row in rows], framing)
        self.labels = np.array([places[entry.label] for entry in self._entries], np.int64)
        self._pictures = {self.framing: dict(enumerate(pictures))}

    @property
    def photo_size(self) -> Size:
        return decode(self._entries[0].file.read(), window=self.framing.known_window).image.size[::-1]

    def reframe(self, framing: Framing, rows: np.ndarray) -> np.ndarray:
        known = self._pictures.setdefault(framing, {})
        if missing := [row for row in rows.tolist() if row not in known]:
            _, pictures, _ = self._read([self._entries[row] for row in missing], framing)
            known.update(zip(missing, pictures, strict=True))
        return np.stack([known[row] for row in rows.tolist()])

    def dataset(self, framing: Framing) -> Dataset:
        return Dataset(self.reframe(framing, np.arange(len(self.labels))), self.labels)

    def _read(self, entries: list[Entry], framing: Framing) -> tuple[list[Entry], np.ndarray, Framing]:
        """The readable ones, their pictures, and the framing with the scale of their 16-bit images."""
        packs: dict[int, bytes] = {}
        packing = pack(
            entries, framing, lambda at, raw, _: packs.update({at: raw}), max_pixels=self._max_pixels
        )
        pictures = np.frombuffer(b"".join(packs[at] for at in sorted(packs)), np.uint8)
        readable = [image.entry for image in packing.images]
        return readable, pictures.reshape(-1, *framing.size, 3), replace(framing, window=packing.window)
