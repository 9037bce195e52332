"""Tables with several yes/no answers for each image: a 0/1 column each, or lists like `Effusion|Mass`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from conceptloop.errors import Refusal
from conceptloop.images.entries import Listing, Skipped, folded, some
from conceptloop.images.table import Column

Truth = dict[str, int]  # by output: 1, 0, or -1 where it is unknown
TRUTHS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), 1),
    **dict.fromkeys(("0", "false", "no", "n"), 0),
    **dict.fromkeys(("-1", "nan", "na", "n/a", "?"), -1),
}
NO_OUTPUTS = "A target needs a table that gives several yes/no outputs for each photo."
_NOTHING = ("no finding", "no findings", "none", "nothing", "-")


def is_binary(column: Column) -> bool:
    return len(column.values) < 10 and all(folded(value) in TRUTHS for value in column.values)


def truths_of(columns: Sequence[Column]) -> list[list[int]]:
    """By column. An empty cell is unknown in a table that has zeros, and is the zero in one that has none."""
    meanings = [{value: TRUTHS[folded(value)] for value in column.values} for column in columns]
    blank = -1 if any(0 in meaning.values() for meaning in meanings) else 0
    return [
        [meaning.get(cell, blank) for cell in column.cells]
        for column, meaning in zip(columns, meanings, strict=True)
    ]


def one_hot(columns: Sequence[Column]) -> list[str | None]:
    """Each row's class, or None for a row that has not exactly one."""
    rows = zip(*truths_of(columns), strict=True)
    return [columns[row.index(1)].title if row.count(1) == 1 else None for row in rows]


def items_of(cell: str) -> list[str]:
    items = (item.strip(" '\"") for item in re.split(r"[|;,]", cell.strip("[]")))
    return [item for item in items if item]


def has_lists(column: Column) -> bool:
    """A comma may also belong to the name of a class. Then its parts do not turn up in other company."""
    lists = [items_of(value) for value in column.values]
    alone = {items[0] for items in lists if len(items) == 1}
    return any(
        len(items) > 1 and ("|" in value or value.startswith("[") or not alone.isdisjoint(items))
        for value, items in zip(column.values, lists, strict=True)
    )


def read_outputs(columns: Sequence[Column]) -> tuple[list[str], list[Truth]]:
    """The outputs' names, and each row's truth. Of a list, a row has only the outputs that it names."""
    if len(columns) > 1:
        names = [column.title for column in columns]
        return names, [dict(zip(names, row, strict=True)) for row in zip(*truths_of(columns), strict=True)]
    (column,) = columns
    counts = Counter(item for value in column.values for item in items_of(value))
    spelling = {folded(name): name for name, _ in reversed(counts.most_common())}
    truths = {cell: {spelling[folded(item)]: 1 for item in items_of(cell)} for cell in set(column.cells)}
    names = sorted(spelling.values())
    return names, [truths[cell] for cell in column.cells]


def usual_outputs(found: list[str], columns: Sequence[Column], expected: Sequence[str]) -> list[str]:
    """Lists also say no to the `expected` outputs that they never name. “No Finding” is an empty list."""
    if len(columns) > 1:
        return found
    names = {folded(name): name for name in found if folded(name) not in _NOTHING}
    return sorted(({folded(name): name for name in (*expected, *found)} if expected else names).values())


def classes_for(target: str) -> list[str]:
    return [f"no {target}", target]


def aim(listing: Listing, target: str, order: Sequence[str] | None = None) -> Listing:
    """The two-class problem of one output, with the outputs in the `order` of the model's."""
    wanted = list(order or listing.outputs)
    position = {folded(name): at for at, name in enumerate(listing.outputs)}
    names = {folded(name): name for name in wanted}
    if folded(target) not in names.keys() & position.keys():
        both = [name for name in wanted if folded(name) in position]
        raise Refusal(
            f"The target “{target}” is not among the outputs of both table and model: {some(both, 20)}."
        )
    target = names[folded(target)]
    aimed = replace(listing, entries=[], skipped=list(listing.skipped), outputs=wanted, target=target)
    places, classes, at = [position.get(name) for name in names], classes_for(target), wanted.index(target)
    for entry in listing.entries:
        truth = [-1 if place is None or not entry.outputs else entry.outputs[place] for place in places]
        if truth[at] < 0:
            aimed.skipped.append(Skipped(entry.file.path, f"has no yes or no for “{target}”", "unlabelled"))
        else:
            aimed.entries.append(replace(entry, label=classes[truth[at]], outputs=truth))
    return aimed
