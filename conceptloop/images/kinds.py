"""Which files hold a picture, and the error for one that does not."""

from conceptloop.errors import Refusal

PHOTO_SUFFIXES = tuple(
    ".jpg .jpeg .jpe .jfif .mpo .png .bmp .gif .tif .tiff .webp .avif .heic .heif .ppm .pgm .pbm".split()  # noqa: SIM905
)
SUFFIXES = (*PHOTO_SUFFIXES, ".dcm", ".dicom")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


class Unreadable(Refusal):
    """A file that gives no picture. The message completes "This file ..."."""


def is_dicom(start: bytes) -> bool:
    """By the mark after the preamble or, in old files that lack both, by a first tag of the usual groups."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def check_pixels(width: int, height: int, max_pixels: int | None) -> None:
    if max_pixels is not None and width * height > max_pixels:
        raise Unreadable(f"has {width} × {height} pixels, past the limit of {max_pixels:,}")
