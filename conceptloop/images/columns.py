"""What each column of a table is for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from conceptloop.errors import Refusal
from conceptloop.images.entries import Split, folded
from conceptloop.images.outputs import TRUTHS, is_binary, one_hot
from conceptloop.images.questions import NONE, Interview, listed
from conceptloop.images.table import Column, Table
from conceptloop.images.words import (
    FINDINGS,
    GROUPS,
    GUESSES,
    LABELS,
    ORIGINS,
    PEOPLE,
    QUALIFIERS,
    SPLIT_HEADINGS,
    are_verdicts,
    mentions,
    split_hinted,
    split_named,
    words,
)

Labels = tuple[Column, ...]  # one column, or several 0/1 columns
_MOST_SPLIT_VALUES = 12
_MOST_KEPT = 50  # of a table's other columns


@dataclass(frozen=True)
class Roles:
    file: Column
    labels: Labels
    splits: list[Split | None]  # by row
    group: Column | None
    others: list[Column]


def assign(table: Table, interview: Interview, known: Collection[str], *, labelled: bool) -> Roles:
    """The label column is looked for only in a table that is to give the labels."""
    file = file_column(table, interview)
    labels = _label_columns(table, file, interview, known) if labelled else ()
    rest = [column for column in table.columns if column is not file and column not in labels]
    split = _optional(table, "split_column", "the split", rest, _usual_split(rest), interview)
    rest = [column for column in rest if column is not split]
    grouping = [column for kind in (PEOPLE, GROUPS) for column in rest if column.word in kind]
    usual = next((column for column in grouping if column.word == "group"), None)
    purpose = "the groups that must stay in one split, such as patients"
    group = _optional(table, "group_column", purpose, rest, usual or next(iter(grouping), None), interview)
    others = [
        column for column in rest if column.word not in (*PEOPLE, *LABELS) and column not in table.naming
    ]
    splits = _splits(table, split, interview)
    return Roles(file, labels, splits, group, others[:_MOST_KEPT])


def file_column(table: Table, interview: Interview) -> Column:
    text = f"Which column of {table.name} names the photos?"
    offered = (
        [*table.naming, *table.columns] if table.sure or interview.given("file_column") else table.naming
    )
    options: dict[Labels, str] = {(column,): column.example for column in offered}
    return _choose(
        table, "file_column", text, options, (table.naming[0],) if table.sure else None, interview
    )[0]


def label_candidates(table: Table, file: Column) -> list[Labels]:
    """All that could be the labels. A column with a new value in every row, such as a row number, cannot."""
    rest = [column for column in table.columns if column is not file]
    split = _usual_split(rest)
    if split and not (len(rest) == 1 and is_binary(split)):  # alone, `is_valid` may be said of the part
        rest.remove(split)
    repeating = [
        c for c in rest if len(rest) == 1 or is_headed((c,)) or is_binary(c) or len(c.values) < len(c.cells)
    ]
    binary = tuple(c for c in repeating if is_binary(c) and not mentions(c.heading, ORIGINS | GUESSES))
    return [*((column,) for column in repeating), *([binary] if len(binary) > 1 else [])]


def is_headed(labels: Labels) -> bool:
    """As labels and nothing else."""
    return len(labels) == 1 and labels[0].word in LABELS


def is_finding(labels: Labels) -> bool:
    return len(labels) == 1 and labels[0].word in FINDINGS


def is_circumstance(labels: Labels) -> bool:
    """Headed as where or how a photo was taken, or as what a model made of it."""
    if len(labels) > 1:
        return False
    (column,) = labels
    named = [word for word in words(column.heading) if word not in QUALIFIERS]
    known = ORIGINS | GROUPS | PEOPLE
    is_origin = column.word in known or (bool(named) and known.issuperset(named))
    return mentions(column.heading, GUESSES) or (is_origin and not are_verdicts(column.values[:20]))


def _label_columns(table: Table, file: Column, interview: Interview, known: Collection[str]) -> Labels:
    candidates = label_candidates(table, file)
    if not candidates and not interview.given("label_column"):
        raise Refusal(f"{table.name} has no column of classes. Add one, headed “label”.")
    options = {
        labels: labels[0].example if len(labels) == 1 else f"A 0/1 column for each: {_value(labels)}"
        for labels in candidates
    }
    default = usual_labels(table, candidates, known, interview.given("target"))
    text = f"Which column of {table.name} has the classes?"
    return _choose(table, "label_column", text, options, default, interview)


def usual_labels(
    table: Table, candidates: list[Labels], known: Collection[str], target: str | None
) -> Labels | None:
    family = next((labels for labels in candidates if len(labels) > 1), ())
    if target and table.column(target) in family:
        return family
    classes = set(map(folded, known))
    singles: list[Labels] = [labels for labels in candidates if len(labels) == 1]
    if table.column("x"):  # then y is a position
        singles = [labels for labels in singles if labels[0].word not in ("x", "y")]
    naming = [labels for labels in singles if classes and set(map(folded, labels[0].values)) <= classes]
    headed = sorted(filter(is_headed, singles), key=lambda each: LABELS.index(each[0].word))
    is_one_hot = bool(family) and all(one_hot(family))
    unexplained: list[Labels] = [
        each for each in singles if each[0] not in family and not is_circumstance(each)
    ]
    findings = [each for each in singles if is_finding(each) and each[0] not in family]
    exact = [each for each in headed if each[0].word == "label"]
    headed = exact or (headed and headed + findings)
    for rivals in ([each for each in naming if not is_circumstance(each)], headed, findings):
        if rivals and all(_say_the_same(rivals[0][0], other[0]) for other in rivals[1:]):
            return None if rivals is findings and is_one_hot else rivals[0]
        if rivals and rivals is headed:
            return None
    rivals = [*unexplained, *([family] if family else [])]
    return rivals[0] if len(rivals) == 1 else None


def _say_the_same(one: Column, other: Column) -> bool:
    """As a class's name and its number do. Two columns with the same values must agree in every row."""
    pairs = set(zip(one.cells, other.cells, strict=True))
    renamed = set(one.values).isdisjoint(other.values) and len(pairs) == len(one.values) == len(other.values)
    return renamed or one.cells == other.cells


def _flagged_split(column: Column) -> Split | None:
    """The split that a column such as `is_valid` says yes or no to."""
    return (
        split_hinted(column.heading) if words(column.heading)[:1] == ("is",) and is_binary(column) else None
    )


def _usual_split(columns: Sequence[Column]) -> Column | None:
    few = [column for column in columns if len(column.values) <= _MOST_SPLIT_VALUES]
    headed = (column for column in few if column.word in SPLIT_HEADINGS)
    named = (column for column in few if all(map(split_named, column.values)) and not is_headed((column,)))
    numbered = (c for c in few if c.word == "set" and all(map(str.isdigit, c.values)))
    mostly = (
        c for c in few if sum(bool(split_hinted(value)) for value in c.values) > 1 and not is_headed((c,))
    )
    return next(iter([*headed, *named, *filter(_flagged_split, few), *numbered, *mostly]), None)


def _splits(table: Table, column: Column | None, interview: Interview) -> list[Split | None]:
    if column is None:
        return [None] * len(table.lines)
    if len(column.values) > _MOST_SPLIT_VALUES:
        raise Refusal(f"The column “{column.title}” of {table.name} has too many values to be the split.")
    defaults: dict[str, str | None] = {value: split_named(value) for value in sorted(column.values)}
    if flagged := _flagged_split(column):
        meanings = {1: flagged, 0: "test" if flagged == "train" else "train", -1: NONE}
        defaults = {value: meanings[TRUTHS[folded(value)]] for value in defaults}
    text = f"Which split is “{{}}” in the column “{column.title}”?"
    meant = interview.ask_splits(defaults, text, none="None: draw their splits")
    return [meant.get(cell) for cell in column.cells]


def _optional(
    table: Table, name: str, purpose: str, among: list[Column], usual: Column | None, interview: Interview
) -> Column | None:
    if not among:
        return None
    options: dict[Labels, str] = {(): "None"} | {(column,): column.example for column in among[:_MOST_KEPT]}
    text = f"Which column of {table.name} gives {purpose}?"
    return next(iter(_choose(table, name, text, options, (usual,) if usual else (), interview)), None)


def _value(columns: Labels) -> str:
    return ",".join(column.heading for column in columns) or NONE


def _choose(
    table: Table,
    name: str,
    text: str,
    options: Mapping[Labels, str],
    default: Labels | None,
    interview: Interview,
) -> Labels:
    """The user may also name a column that is not offered. One that another table has does not apply here."""
    options = dict(options)
    if given := interview.given(name):
        named = [table.column(item) for item in listed(given, [column.heading for column in table.columns])]
        columns = tuple(column for column in named if column)
        if given == NONE and () in options:
            default = ()
        elif len(columns) == len(named) and (len(columns) == 1 or all(map(is_binary, columns))):
            default = columns
            options.setdefault(columns, _value(columns))
        elif not interview.applies_elsewhere(name):
            default, text = None, f"{table.name} has no column “{given}”. {text}"
    by_value = {_value(columns): columns for columns in options}
    shown = {value: options[columns] for value, columns in by_value.items()}
    return by_value[interview.settle(name, text, shown, None if default is None else _value(default))]
