"""Small image sets, laid out as users have them."""

import io
import zipfile
import zlib

import numpy as np
import openpyxl
from PIL import Image

from conceptloop.images.layout import read_layout
from conceptloop.images.limits import Limits
from conceptloop.images.plan import make_plan
from conceptloop.images.questions import Interview, Reading
from conceptloop.images.sources import File

ROOMY = Limits(unpacked_bytes=10**9, files=10**5, pixels=10**8, classes=1000)


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, kind, **options)
    return file.getvalue()


def noise(seed, size=(12, 12)):
    """A picture of its own for every seed, which may be a name."""
    random = np.random.default_rng(zlib.crc32(str(seed).encode()))
    return random.integers(0, 256, (*size, 3), np.uint8)


def photos(*paths):
    return {path: encoded(noise(path)) for path in paths}


def masks(*paths):
    """A white square on black for each."""
    return dict.fromkeys(paths, encoded(np.pad(np.full((6, 6), 255, np.uint8), 3)))


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def in_memory(contents):
    as_bytes = {path: data.encode() if isinstance(data, str) else data for path, data in contents.items()}
    return [File(path, len(data), lambda data=data: data) for path, data in sorted(as_bytes.items())]


def plan_of(contents, known=(), label=None, **reading):
    return make_plan(in_memory(contents), Reading(**reading), known, label=label, most_classes=1000)[0]


def layout_of(contents, known=(), label=None, **reading):
    """`{path: (label, split)}`, and the listing."""
    listing = read_layout(in_memory(contents), known, Interview(Reading(**reading)), label=label)
    return {entry.file.path: (entry.label, entry.split) for entry in listing.entries}, listing


def write_folder(folder, contents):
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def read_folder(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.*"))}


def zipped(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in contents.items():
            archive.writestr(path, data)
    return file.getvalue()
