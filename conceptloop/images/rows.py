"""What tables say of each image: its label or outputs, split, group and other columns."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from conceptloop.errors import Refusal
from conceptloop.images import outputs
from conceptloop.images.columns import Roles, assign
from conceptloop.images.entries import Skipped, Split, folded, some
from conceptloop.images.finder import meant
from conceptloop.images.outputs import Truth
from conceptloop.images.questions import NONE, Interview
from conceptloop.images.table import Table

_ENCODINGS = {
    "cp1252": "Western European Windows",
    "cp1250": "Central European Windows",
    "cp1251": "Cyrillic Windows",
    "cp932": "Japanese Windows",
    "gb18030": "Simplified Chinese Windows",
    "cp950": "Traditional Chinese Windows",
    "cp949": "Korean Windows",
}
_NO_LABEL = re.compile(r"nan|n/a|null|#n/a|#[a-z/0]+[!?]")  # as programs write an empty or failed cell


class Row(NamedTuple):
    label: str | Truth | None
    split: Split | None  # by its cell
    table_split: Split | None  # by the table's name
    group: str | None
    columns: dict[str, str]


@dataclass
class Said:
    rows: dict[str, list[Row]] = field(default_factory=dict)  # by image
    missing: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    target: str | None = None
    lists: bool = False  # an output that a row does not name is a no


def read_rows(
    labelling: Sequence[Table],
    describing: Sequence[Table],
    known: Collection[str],
    known_outputs: Sequence[str],
    interview: Interview,
) -> Said:
    said = Said(outputs=list(known_outputs))
    roles = {
        table: assign(table, interview, known, labelled=table in labelling)
        for table in (*labelling, *describing)
    }
    for table in labelling:
        _ask_encoding(table, roles[table], interview, said)
    _ask_target([roles[table] for table in labelling], known, interview, said)
    for table, role in roles.items():
        labels = _labels(table, role, said)
        for path, row in _rows(table, role, labels, said):
            said.rows.setdefault(path, []).append(row)
        if role.labels:
            headings = some([column.title for column in role.labels])
            said.notes.append(
                f"The labels come from {table.name}: the file from “{role.file.title}”, "
                f"the class from {headings}."
            )
        else:
            gives = [column.title for column in dict.fromkeys((role.group, *role.others)) if column]
            gives += ["the split"] * bool(table.split or any(role.splits))
            said.notes += [f"{table.name} gives no labels, only {', '.join(gives)}."] * bool(gives)
    return said


def _ask_encoding(table: Table, roles: Roles, interview: Interview, said: Said) -> None:
    """Text that is not Unicode does not say what it is. Western names are mostly ASCII, unless misread."""
    used = table.sheet.encoding
    if not used or used.startswith("utf"):
        return
    names = [value for column in roles.labels for value in (column.heading, *column.values[:50])]
    odd = [
        name for name in names if len(name) > 2 and 2 * sum(not char.isascii() for char in name) >= len(name)
    ]
    text = f"{table.name} was not saved as UTF-8. Which kind of computer saved it?"
    given = interview.given("encoding")
    sure = used == given or not (given or odd or used != "cp1252")
    options = _ENCODINGS | ({used: used} if sure and used not in _ENCODINGS else {})
    interview.settle("encoding", text, options, used if sure else None)
    said.notes.append(f"{table.name} is not in UTF-8, and is read as {options[used]} saves text.")


def _ask_target(roles: Sequence[Roles], known: Collection[str], interview: Interview, said: Said) -> None:
    groups = [role.labels for role in roles]
    several = any(not all(outputs.one_hot(g)) if len(g) > 1 else outputs.has_lists(g[0]) for g in groups)
    given = interview.given("target")
    expected, said.outputs = said.outputs, []
    if not groups or not (several or given):
        return
    if expected and not several and all(set(group[0].values) <= set(known) for group in groups):
        return  # the table has the two classes themselves
    said.lists = len(groups[0]) == 1
    found = dict.fromkeys(name for group in groups for name in outputs.read_outputs(group)[0])
    said.outputs = outputs.usual_outputs(list(found), groups[0], expected)
    others = "each list is a class of its own" if said.lists else "those with several are left out"
    options = {name: name for name in said.outputs} | {NONE: f"None: each photo has one class, and {others}"}
    text = "A photo can have several of these. Which one is this project about?"
    is_plain = said.lists and bool(known) and {v for (column,) in groups for v in column.values} <= set(known)
    said.target = interview.ask("target", text, options, NONE if is_plain else None)
    if said.target == NONE:
        said.outputs, said.target = [], None


def _labels(table: Table, roles: Roles, said: Said) -> Sequence[str | Truth | None]:
    if not roles.labels:
        return [None] * len(table.lines)
    if said.target:
        return outputs.read_outputs(roles.labels)[1]
    if len(roles.labels) > 1:
        return outputs.one_hot(roles.labels)
    (column,) = roles.labels
    tidied = {value: _tidy(value) for value in column.values if not _NO_LABEL.fullmatch(folded(value))}
    return [tidied.get(cell) for cell in column.cells]


def _tidy(label: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"[\t\r\n]+", " ", label))


def _rows(
    table: Table, roles: Roles, labels: Sequence[str | Truth | None], said: Said
) -> Iterator[tuple[str, Row]]:
    others = [(column.title, column.cells) for column in roles.others]
    groups = {value: folded(value) for value in roles.group.values} if roles.group else {}
    table_split = table.split
    for at, (files, label, split) in enumerate(
        zip(table.files(roles.file), labels, roles.splits, strict=True)
    ):
        if len(files) > 1:
            files = meant(files, label if isinstance(label, str) else "", split or table_split)
        if len(files) == 1:
            group = groups.get(roles.group.cells[at]) if roles.group else None
            columns = {title: cells[at] for title, cells in others if cells[at]}
            yield files[0].path, Row(label, split, table_split, group, columns)
            continue
        name, where = roles.file.cells[at], f"{table.name}, line {table.lines[at]}"
        if files and (roles.labels or roles.group or split):
            raise Refusal(
                f"{where}: “{name}” could be {some([file.path for file in files])}. Add its folder."
            )
        if roles.labels and name:
            said.missing.append(Skipped(name, f"is listed in {where}, but not there", "missing"))
