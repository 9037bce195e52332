"""Labels, splits and groups from a CSV file, as people and spreadsheets save it.

Nothing is taken from a column's position that its content can tell: the file column is the one that
names the images, and the delimiter is the one that brings such a column out.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

from conceptloop.errors import Refusal
from conceptloop.images.decode import SUFFIXES
from conceptloop.images.entries import Split, folded, some, split_named
from conceptloop.images.sources import File

_DELIMITERS = ",;\t|"
_SAMPLE = 200  # lines that are read to find the columns
_HEADINGS = {
    "file": "file filename filepath path image imagename imagepath imagefile imageid img photo name id",
    "label": "label labels class classname labelname category target diagnosis classid labelid y",
    "split": "split set subset partition dataset usage phase",
    "group": "group groupid patient patientid batch batchid lot subject subjectid study studyid case caseid",
}

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    line: int
    name: str  # as the table has it
    files: list[File]  # all that the name could mean
    label: str | None
    split: Split | None
    group: str | None


@dataclass(frozen=True)
class Table:
    path: str
    rows: list[Row]
    labelled: bool  # has a column of labels


class Finder:
    """Finds images by the end of their path, in any letter case, with or without the file's suffix."""

    def __init__(self, images: Sequence[File]) -> None:
        self._by_name: dict[str, list[File]] = defaultdict(list)
        for file in images:
            name = folded(file.path.rpartition("/")[2])
            self._by_name[name].append(file)
            self._by_name[name.rpartition(".")[0]].append(file)

    def __call__(self, name: str, *, beside: str = "") -> list[File]:
        """The images that share the most folders with `name`, which is relative to the folder `beside`."""
        typed = name.replace("\\", "/")
        *folders, last = folded(typed).split("/")
        files = self._by_name.get(last, [])
        if len(files) < 2:
            return files
        wanted = [*folded(beside).split("/"), *(folder for folder in folders if folder not in ("", "."))]

        def closeness(file: File) -> tuple[int, bool]:
            pairs = zip(reversed(folded(file.path).split("/")[:-1]), reversed(wanted), strict=False)
            same = [have == want for have, want in pairs]
            return [*same, False].index(False), file.path.endswith(typed.rpartition("/")[2])

        best = max(map(closeness, files))
        return [file for file in files if closeness(file) == best]


def read_table(table: File, find: Finder, *, needed: bool) -> Table | None:
    """None for a table that is about something else. Where labels are `needed`, the table must give them."""
    try:
        text = table.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if not needed:
            return None
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{table.path}, line {line}: the text is not UTF-8. Save it as “CSV UTF-8”.") from None
    found = _find_files_column(text, find)
    if found is None:
        return None
    delimiter, file_column = found
    lines = _parse(text, delimiter, table.path)
    start, heading = _find_heading(lines, file_column, find)
    body = [line for line in lines[start:] if _cell(line[1], file_column) and line[1] != heading]
    columns = _name_columns(heading, body, file_column, table.path, needed=needed)
    stem = table.path.rpartition("/")[2].rpartition(".")[0]
    own_split = next(filter(None, map(split_named, re.split(r"[\W_]+", stem))), None)
    suffixed = 2 * sum(cells[file_column].lower().endswith(SUFFIXES) for _, cells in body) > len(body)
    rows = []
    for number, cells in body:
        name, label, split, group = (
            _cell(cells, columns.get(role)) for role in ("file", "label", "split", "group")
        )
        files = find(name, beside=table.path.rpartition("/")[0])
        if files and split and not split_named(split):
            raise Refusal(f"{table.path}, line {number}: the split “{split}” is not train, val or test.")
        if any(mark in name + label for mark in "\r\n"):
            raise Refusal(
                f"{table.path}, line {number}: a cell runs over lines. Is a quotation mark left open?"
            )
        is_footer = not files and (not label or (suffixed and not name.lower().endswith(SUFFIXES)))
        if not is_footer:
            rows.append(
                Row(number, name, files, _whole(label), split_named(split) or own_split, _whole(group))
            )
    return Table(table.path, rows, "label" in columns)


def _parse(text: str, delimiter: str, path: str, limit: int | None = None) -> list[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = islice(reader, limit)
        return [(reader.line_num, [cell.strip() for cell in row]) for row in rows if "".join(row).strip()]
    except csv.Error as error:
        if limit:
            return []
        raise Refusal(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _whole(value: str) -> str | None:
    """One empty cell makes pandas write a column of whole numbers as 1.0, and numpy writes 1.0e+00."""
    if re.fullmatch(r"\d(\.\d+)?[eE]\+\d\d?", value):
        value = f"{Decimal(value):f}"
    return re.sub(r"^(\d+)[.,]0+$", r"\1", value) or None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_files_column(text: str, find: Finder) -> tuple[str, int] | None:
    """The delimiter and column that name the most images. A row number that happens to be a file's name
    without its suffix loses against a column of full names, or one that is headed as the files."""
    scores = {}
    for delimiter in _DELIMITERS:
        lines = _parse(text, delimiter, "", _SAMPLE)
        names: dict[int, set[str]] = defaultdict(set)
        headed = set()
        for _, cells in lines:
            for column, cell in enumerate(cells):
                if find(cell):
                    names[column].add(cell)
                elif _plain(cell) in _HEADINGS["file"].split():
                    headed.add(column)
        for column, cells_found in names.items():
            full = sum(cell.lower().endswith(SUFFIXES) for cell in cells_found)
            width = Counter(len(cells) for _, cells in lines).most_common(1)[0][0]
            scores[delimiter, column] = width > 1, full, column in headed, len(cells_found), column
    return max(scores, key=lambda key: scores[key], default=None)


def _find_heading(lines: list[Line], file_column: int, find: Finder) -> tuple[int, list[str]]:
    """Where the data starts, and its heading, which is empty if there is none."""
    names = (_cell(cells, file_column) for _, cells in lines)
    first = next(at for at, name in enumerate(names) if find(name) or name.lower().endswith(SUFFIXES))
    known = " ".join(_HEADINGS.values()).split()
    above = [
        (sum(_plain(cell) in known for cell in cells), at) for at, (_, cells) in enumerate(lines[:first])
    ]
    if not above:
        return 0, []
    hits, at = max(above)
    if not hits and sum(map(bool, lines[at][1])) < 2:  # a title
        return first, []
    return at + 1, lines[at][1]


def _name_columns(
    heading: list[str], body: list[Line], file_column: int, path: str, *, needed: bool
) -> dict[str, int]:
    columns = {"file": file_column}
    titles = [_plain(title) for title in heading]
    for role in ("label", "split", "group"):
        for name in _HEADINGS[role].split():
            matches = [at for at, title in enumerate(titles) if title == name and at != file_column]
            if len({tuple(_cell(cells, at) for _, cells in body) for at in matches}) > 1:
                raise Refusal(f"{path} has two different columns headed “{name}”. Remove or rename one.")
            if matches and (name == role or role != "split" or _all_splits(body, matches[0])):
                columns[role] = matches[0]
                break
    width = max(len(cells) for _, cells in body)
    rest = [
        at for at in range(width) if at not in columns.values() and any(_cell(row, at) for _, row in body)
    ]
    if "split" not in columns and (splits := [at for at in rest if _all_splits(body, at)]):
        columns["split"] = splits[0]
        rest.remove(splits[0])
    if needed and "label" not in columns:
        if len(rest) > 1:  # a column with a new value in every row, such as a row number, is no label
            rest = [at for at in rest if len({_cell(cells, at) for _, cells in body}) < len(body)]
        if len(rest) > 1:
            choices = some([_cell(heading, at) or f"column {at + 1}" for at in rest])
            raise Refusal(
                f"{path}: the class could be in {choices}. "
                "Head the columns “file”, “label” and, if you have them, “split” and “group”."
            )
        if rest:
            columns["label"] = rest[0]
    return columns


def _all_splits(body: list[Line], column: int) -> bool:
    values = {_cell(cells, column) for _, cells in body} - {""}
    return bool(values) and all(map(split_named, values))
