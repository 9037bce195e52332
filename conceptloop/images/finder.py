"""From a name in a table to the image that it means."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from conceptloop.images.entries import Split, folded
from conceptloop.images.kinds import SUFFIXES
from conceptloop.images.sources import File
from conceptloop.images.words import split_named

_LONGEST_NAME = 4096


class Finder:
    """Finds images by the end of their path, in any letter case, with or without the file's suffix.

    A name that is a number is also found without its leading zeros, which spreadsheets drop.
    """

    def __init__(self, images: Sequence[File]) -> None:
        self._by_name: dict[str, list[File]] = defaultdict(list)
        self._by_number: dict[str, list[File]] = defaultdict(list)
        for file in images:
            name = folded(file.path.rpartition("/")[2])
            stem = name.rpartition(".")[0]
            self._by_name[name].append(file)
            if stem and name.endswith(SUFFIXES):
                self._by_name[stem].append(file)
            if stem.isdigit():
                self._by_number[stem.lstrip("0")].append(file)

    def __call__(self, name: str, *, beside: str = "") -> list[File]:
        """The images that share the most folders with `name`, which is relative to the folder `beside`."""
        if len(name) > _LONGEST_NAME:
            return []
        above, _, typed = name.replace("\\", "/").rpartition("/")
        last = folded(typed)
        files = self._by_name.get(last, [])
        if not files and (number := last.removesuffix(".0")).isdigit():
            files = self._by_number.get(number.lstrip("0"), [])
        if len(files) < 2:
            return files
        wanted = _upwards(f"{beside}/{above}")
        closeness = [
            (_shared(file.path.rpartition("/")[0], wanted), file.path.endswith(typed)) for file in files
        ]
        best = max(closeness)
        return [file for file, close in zip(files, closeness, strict=True) if close == best]


def meant(files: list[File], label: str, split: Split | None) -> list[File]:
    """Among namesakes, those in the folder of the row's label or split."""
    files = [file for file in files if folded(label) in folded(file.path).split("/")[:-1]] or files
    return [file for file in files if split and split in map(split_named, file.path.split("/")[:-1])] or files


@lru_cache(maxsize=4096)
def _upwards(folder: str) -> tuple[str, ...]:
    return tuple(name for name in reversed(folded(folder).split("/")) if name not in ("", "."))


@lru_cache(maxsize=4096)
def _shared(folder: str, wanted: tuple[str, ...]) -> int:
    return [*(have == want for have, want in zip(_upwards(folder), wanted, strict=False)), False].index(False)
