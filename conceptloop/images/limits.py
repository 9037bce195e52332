"""How much an import may bring."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    unpacked_bytes: int
    files: int
    pixels: int  # of one image
    classes: int


def in_units(count: int) -> str:
    """A number of bytes, for a message."""
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count} bytes"
