"""The values that the steps of an import hand to each other."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from conceptloop.images.sources import File

Split = Literal["train", "val", "test", "challenge"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")  # those that every project has


@dataclass(frozen=True, slots=True)
class Entry:
    """An image file and what its folder or table says of it."""

    file: File
    label: str
    split: Split | None = None
    group: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    outputs: list[int] | None = None  # of several yes/no outputs: 1, 0, or -1 where unknown
    sha256: str | None = None  # of the file as it first came, if this is a stored copy


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str
    kind: Literal["unreadable", "unlabelled", "missing", "duplicate", "conflict", "mask", "excluded"]


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # their names, if there are several yes/no outputs
    target: str | None = None  # the one of them that gives the two classes


def folded(text: str) -> str:
    """Equal for spellings that differ only in letter case, width, spacing or how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(f"“{name}”" for name in names[:limit]) + more
