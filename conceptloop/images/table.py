"""A sheet that names images, as headed columns without its titles and totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest

from conceptloop.errors import Refusal
from conceptloop.images.entries import Split, folded, some
from conceptloop.images.finder import Finder
from conceptloop.images.folders import folder_of
from conceptloop.images.kinds import SUFFIXES
from conceptloop.images.sheets import Line, Sheet, spread
from conceptloop.images.sources import File
from conceptloop.images.words import (
    FILES,
    FINDINGS,
    LABELS,
    MASKS,
    SPLIT_HEADINGS,
    mentions,
    plain,
    split_hinted,
)

_SAMPLE = 1000  # rows that are read to find the column of files
_LONGEST_CELL = 200  # characters that are kept of a cell that names no file
_KNOWN = FILES | FINDINGS | SPLIT_HEADINGS | {*LABELS, "id", "name"}


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # from 1
    heading: str  # unique in its table; its number if it has none
    raw: Sequence[str]

    @cached_property
    def word(self) -> str:
        """The heading, to be looked up."""
        return plain(self.heading.removesuffix(f" ({self.number})"))

    @cached_property
    def cells(self) -> list[str]:
        tidied = {cell: _whole(cell[:_LONGEST_CELL]) for cell in set(self.raw)}
        return [tidied[cell] for cell in self.raw]

    @cached_property
    def values(self) -> list[str]:
        """Each once, in the order in which they come."""
        return [value for value in dict.fromkeys(self.cells) if value]

    @property
    def title(self) -> str:
        return f"Column {self.number}" if self.heading == str(self.number) else self.heading

    @property
    def example(self) -> str:
        return f"{self.title}: {some([value[:40] for value in self.values[:4]], 4)}" + "…" * (
            len(self.values) > 4
        )


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    lines: list[int]
    columns: list[Column]  # those that are not empty
    naming: list[Column]  # those that may name the images, the likeliest first
    sure: bool  # that it is the first of them
    find: Finder
    _found: dict[int, list[list[File]]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.sheet.name

    @property
    def stem(self) -> str:
        """The sheet's name or else the file's, without folder and suffix."""
        return self.name.removeprefix(self.sheet.path)[1:] or self.name.rpartition("/")[2].rpartition(".")[0]

    @property
    def split(self) -> Split | None:
        return split_hinted(self.stem)

    def files(self, column: Column) -> list[list[File]]:
        """For each row, all the images that its cell could mean."""
        if column.number not in self._found:
            beside = folder_of(self.sheet.path)
            self._found[column.number] = [self.find(cell, beside=beside) for cell in column.raw]
        return self._found[column.number]

    def column(self, name: str) -> Column | None:
        """By its heading, in any spelling, or else by its number."""
        for key in (str, folded, plain):
            for column in self.columns:
                if key(column.heading) == key(name) != "":
                    return column
        return next((column for column in self.columns if str(column.number) == name), None)


def read_table(sheet: Sheet, find: Finder) -> Table | None:
    """None for a sheet that is about something else."""
    hits = _hits(spread(sheet.lines, _SAMPLE), find) or _hits(sheet.lines, find)
    if not hits:
        return None
    best = max(hits, key=lambda at: (_are_whole_names(hits[at]), len(hits[at])))
    start, heading = _find_heading(sheet.lines, best, find)
    body = _without_footers([line for line in sheet.lines[start:] if line[1] != heading], best, find)
    _check_quotes(sheet, body, find)
    columns: list[Column] = []
    for at, cells in enumerate(zip_longest(*(cells for _, cells in body), fillvalue="")):
        title = " ".join(_cell(heading, at).split())[:_LONGEST_CELL] or str(at + 1)
        twin = next((column for column in columns if column.heading == title), None)
        if any(cells) and not (twin and twin.raw == cells):
            columns.append(Column(at + 1, f"{title} ({at + 1})" if twin else title, cells))
    naming, sure = _naming(columns, {at + 1: names for at, names in hits.items()}, find)
    return Table(sheet, [number for number, _ in body], columns, naming, sure, find) if naming else None


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _whole(value: str) -> str:
    """One empty cell makes pandas write a column of whole numbers as 1.0, and numpy writes 1.0e+00."""
    if not value[-1:].isdigit():
        return value
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+\d\d?", value):
        value = f"{Decimal(value):f}"
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0+", value)) else value


def _hits(lines: Sequence[Line], find: Finder) -> dict[int, set[str]]:
    """For each column that names any images, those names."""
    columns = enumerate(zip_longest(*(cells for _, cells in lines), fillvalue=""))
    return {at: names for at, cells in columns if (names := set(filter(find, set(cells))))}


def _are_whole_names(names: Sequence[str] | set[str]) -> bool:
    return 2 * sum(name.lower().endswith(SUFFIXES) for name in names) > len(names)


def _find_heading(lines: list[Line], file_column: int, find: Finder) -> tuple[int, list[str]]:
    """Where the data starts, and its heading, which is empty if there is none."""
    names = (_cell(cells, file_column) for _, cells in lines)
    first = next(at for at, name in enumerate(names) if find(name) or name.lower().endswith(SUFFIXES))
    data = [cells for _, cells in spread(lines[first:], _SAMPLE) if find(_cell(cells, file_column))]
    values = {(at, cell) for cells in data for at, cell in enumerate(cells) if cell}
    merits = {}
    for at, (_, cells) in enumerate(lines[: min(first, _SAMPLE)]):
        known = sum(plain(cell) in _KNOWN for cell in cells)
        is_data = any(pair in values for pair in enumerate(cells)) and not known > 1
        if not is_data and (
            known or sum(map(bool, cells)) > 1
        ):  # else a title, or the row of an absent image
            merits[at] = known, sum(map(bool, cells))
    if not merits:
        return 0, []
    at = max(merits, key=merits.__getitem__)
    return at + 1, lines[at][1]


def _without_footers(lines: list[Line], file_column: int, find: Finder) -> list[Line]:
    """Drops titles, units and totals: the rows that name no image, and do not look as if they meant to."""
    suffixed = _are_whole_names([_cell(cells, file_column) for _, cells in spread(lines, _SAMPLE)])

    def is_data(cells: list[str]) -> bool:
        name = _cell(cells, file_column)
        if name.lower().endswith(SUFFIXES) or find(name):
            return True
        return (
            not suffixed and bool(name) and sum(map(bool, cells)) > 1 and plain(name) not in ("total", "sum")
        )

    return [line for line in lines if is_data(line[1])]


def _check_quotes(sheet: Sheet, body: list[Line], find: Finder) -> None:
    """A quotation mark that is left open swallows the rows below it."""
    for number, cells in body:
        for cell in cells:
            if "\n" in cell or "\r" in cell:
                below = cell.splitlines()[1:]
                if any(
                    find(part) for line in below for part in re.split(r"[,;\t|]", line) if not part.isdigit()
                ):
                    raise Refusal(
                        f"{sheet.name}, line {number - len(below)}: a cell runs over the rows below it. "
                        "Is a quotation mark left open?"
                    )


def _naming(columns: list[Column], hits: dict[int, set[str]], find: Finder) -> tuple[list[Column], bool]:
    """Row numbers and labels can happen to be the names of files, so having hits is not enough."""
    counts = {column: len(hits.get(column.number, ())) for column in columns}
    columns = [column for column in columns if not mentions(column.heading, MASKS)] or columns
    most = max((counts[column] for column in columns), default=0)
    if not most:
        return [], False
    whole = [column for column in columns if counts[column] and _are_whole_names(hits[column.number])]
    headed = [column for column in columns if mentions(column.heading, FILES)]
    rivals = [c for c in columns if 2 * counts[c] >= most or c in whole or c.word in FILES]
    rivals.sort(key=lambda column: (column in whole, column in headed, counts[column]), reverse=True)
    first = rivals[0]
    peers = [c for c in rivals if (c in whole) == (first in whole) and (c in headed or first not in headed)]
    rows = spread(range(len(first.raw)), _SAMPLE)
    agree = all(find(peer.raw[row]) == find(first.raw[row]) for peer in peers[1:] for row in rows)
    return rivals, agree and (first in whole or 2 * counts[first] >= most)
