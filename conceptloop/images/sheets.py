"""The rows of a CSV file, a text file or a workbook, as people and spreadsheets save them."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from conceptloop.images.finder import Finder
from conceptloop.images.kinds import SUFFIXES, Unreadable
from conceptloop.images.patients import Veil
from conceptloop.images.sources import File

Item = TypeVar("Item")
Line = tuple[int, list[str]]  # its number, and its cells

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DELIMITERS = ",;\t| "
_LARGEST = 200 * 10**6  # bytes; a million rows of labels take less

csv.field_size_limit(_LARGEST)  # a cell may hold a whole mask, run-length coded


@dataclass(frozen=True)
class Sheet:
    name: str  # the file's path; in a workbook of several sheets, "path:sheet"
    path: str
    lines: list[Line]
    encoding: str | None = None


def read_sheets(file: File, encoding: str | None, find: Finder, veil: Veil) -> list[Sheet]:
    """With pseudonyms in place of what names a patient."""
    sheets = _read(file, encoding, lambda cell: find(cell) or (veil.marks and find(veil.path(cell))))
    for sheet in sheets:
        for (_, cells), veiled in zip(
            sheet.lines, veil.table([cells for _, cells in sheet.lines]), strict=True
        ):
            cells[:] = veiled
    return sheets


def _read(file: File, encoding: str | None, is_image: Callable[[str], object]) -> list[Sheet]:
    """The delimiter is the one that brings out the most names of images."""
    if file.size > _LARGEST:
        raise Unreadable(f"is past the limit of {_LARGEST // 10**6} MB for a table")
    if file.path.lower().endswith(_WORKBOOKS):
        return _read_workbook(file)
    decoded = UnicodeDammit(file.read(), [encoding] if encoding else [], user_encodings=["utf-8", "cp1252"])
    text = (decoded.unicode_markup or "").replace("\0", "").removeprefix("\ufeff")
    sample = spread(text.splitlines(), 500)

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [cells for line in sample for _, cells in _parse(line, delimiter)]
        width, alike = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        named = sum(len(cells) > 1 and any(map(is_image, cells)) for cells in rows)
        whole = sum(len(cells) == 1 and bool(is_image(cells[0])) for cells in rows)  # a list of files
        return 2 * named + whole, alike * (width > 1)

    delimiter = max((each for each in _DELIMITERS if each in text or each == ","), key=merit)
    lines = _parse(text, delimiter)
    return [
        Sheet(file.path, file.path, _even(lines) if delimiter == " " else lines, decoded.original_encoding)
    ]


def spread(items: Sequence[Item], count: int) -> Sequence[Item]:
    """About `count` of the items, from all over."""
    return items[:: max(1, len(items) // count)]


def _parse(text: str, delimiter: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = _filled((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(number, _mend_name(cells)) for number, cells in lines] if delimiter == " " else lines


def _filled(lines: Iterable[Line]) -> list[Line]:
    return [line for line in lines if any(line[1])]


def _mend_name(cells: list[str]) -> list[str]:
    """Spaces part the columns, but a file's name may have some too. A row number is no part of it."""
    end = next((at for at, cell in enumerate(cells) if cell.lower().endswith(SUFFIXES)), 0)
    start = int(end > 0 and (cells[0].isdigit() or end == len(cells) - 1))
    return [*cells[:start], " ".join(cells[start : end + 1]), *filter(None, cells[end + 1 :])]


def _even(lines: list[Line]) -> list[Line]:
    """Likewise a label: the rows that are longer than others end in one of several words."""
    rows = [cells for _, cells in lines if any(cell.lower().endswith(SUFFIXES) for cell in cells)]
    last = max(2, min(map(len, rows or [cells for _, cells in lines]), default=0)) - 1
    return [(number, [*cells[:last], " ".join(cells[last:])]) for number, cells in lines]


def _read_workbook(file: File) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        pages = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise Unreadable(f"is damaged: {error}") from None
    filled = {name: rows for name, rows in pages.items() if rows}
    return [
        Sheet(
            f"{file.path}:{name}" if len(filled) > 1 else file.path,
            file.path,
            _filled((number, list(map(_shown, row))) for number, row in enumerate(rows, 1)),
        )
        for name, rows in filled.items()
    ]


def _shown(cell: object) -> str:
    """A workbook keeps every number as a fraction."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
