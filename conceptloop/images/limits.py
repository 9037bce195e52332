"""How much an import may bring."""

from dataclasses import dataclass

from conceptloop.errors import Refusal


@dataclass(frozen=True, kw_only=True)
class Limits:
    unpacked_bytes: int
    files: int
    pixels: int  # of one image
    classes: int

    def check_bytes(self, unpacked: int) -> None:
        if unpacked > self.unpacked_bytes:
            raise Refusal(f"Unpacked, the files are past the limit of {in_units(self.unpacked_bytes)}.")


def in_units(count: int) -> str:
    """A number of bytes, for a message."""
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count} bytes"
