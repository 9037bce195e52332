"""The values that the steps of an import hand to each other."""

import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from conceptloop.images.sources import File

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")

_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Entry:
    """An image file and what its folder or table says of it."""

    file: File
    label: str
    split: Split | None = None
    group: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    outputs: list[int] | None = None  # of several yes/no outputs: 1, 0, or -1 where unknown


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str
    kind: Literal["unreadable", "unlabelled", "missing", "duplicate", "conflict"]


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def split_named(name: str) -> Split | None:
    return _SPLIT_NAMES.get(folded(name).removesuffix("."))


def folded(text: str) -> str:
    """Equal for spellings that differ only in letter case, width, spacing or how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def some(names: list[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(f"“{name}”" for name in names[:limit]) + more
