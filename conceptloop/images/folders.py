"""Classes and splits from the names of folders."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from conceptloop.images.entries import Split, folded, some
from conceptloop.images.questions import SPLIT, Interview
from conceptloop.images.words import (
    CONTAINERS,
    ORIGINS,
    are_origins,
    are_verdicts,
    mentions,
    split_hinted,
    split_named,
    words,
)

Tree = dict[str, "Tree"]
Names = tuple[str, ...]
_WHAT_IS = "Which split is the folder “{}”?"


@dataclass(frozen=True, slots=True)
class Place:
    """What a folder's path says of the images in it."""

    names: Names  # without the splits and wrappers, and once it is found, without the class
    split: Split | None = None
    label: str | None = None
    aside: bool = False  # it lies beside the split folders


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def read_splits(
    folders: Iterable[str], known: Collection[str], interview: Interview, tabled: Collection[Split] = ()
) -> dict[str, Place]:
    """Each folder's split. One that is named like a `known` class is neither a split nor a wrapper.

    `tabled` are the splits that have a table of their own.
    """
    tree: Tree = {}
    wanted = set(folders)
    for folder in sorted(wanted):
        node = tree
        for name in filter(None, folder.split("/")):
            node = node.setdefault(name, {})
    classes = set(map(folded, known))

    def descend(node: Tree, path: str, place: Place) -> Iterator[tuple[str, Place]]:
        if path in wanted:
            yield path, place
        guesses = _guess_splits(node, classes, tabled)
        guesses |= {
            name: None
            for name in node
            if interview.reading.splits and not name.isdigit() and interview.given(SPLIT + name)
        }
        splits = interview.ask_splits(guesses, _WHAT_IS, none="None: it is a class, or holds classes")
        divided = any(splits.values())
        for name, child in node.items():
            if split := splits.get(name):
                inner = replace(place, split=split, aside=False)
            else:
                inner = replace(place, names=(*place.names, name), aside=place.aside or divided)
            yield from descend(child, f"{path}/{name}" if path else name, inner)

    return _unwrap(dict(descend(tree, "", Place(()))), classes)


def read_classes(places: dict[str, Place], known: Collection[str], interview: Interview) -> dict[str, Place]:
    """The same places, each with its class if it has one."""
    given = set(map(folded, known))
    by_split: dict[Split | None, dict[str, Place]] = defaultdict(dict)
    for folder, place in places.items():
        by_split[place.split][folder] = place
    # Training first: its classes tell a class that is alone in another split from a wrapper.
    training = _unwrap(by_split.pop("train", {}), given)
    trained = {folded(place.names[0]) for place in training.values() if place.names}
    trained_below = {folded(name) for place in training.values() for name in place.names}
    found = dict(training)
    for split, inside in by_split.items():
        if len(trained) < 2:
            found |= _unwrap(inside, given | trained) if split else inside
        elif split is None:
            found |= {at: _beside(place, given | trained, interview) for at, place in inside.items()}
        else:
            inside = _unwrap(inside, given | trained_below)
            tops = {folded(place.names[0]) for place in inside.values() if place.names}
            is_holder = len(tops) == 1 and not tops & (given | trained_below)  # such as test/unknown
            found |= {at: replace(place, names=()) if is_holder else place for at, place in inside.items()}
    level = _class_level([place.names for place in found.values()], given, interview)
    return {folder: _labelled(place, level, given) for folder, place in found.items()}


def _guess_splits(node: Tree, classes: Collection[str], tabled: Collection[Split]) -> dict[str, str | None]:
    """Which of a folder's folders are splits. None stands for one that may as well be a class."""
    hints = {name: hint for name in node if (hint := split_hinted(name)) and folded(name) not in classes}
    others = [name for name in node if name not in hints]
    if "val" not in hints.values() and list(hints.values()).count("test") > 1:
        hints |= {name: "val" for name in hints if {"eval", "evaluation"} & set(words(name))}
    solid = {hint for name, hint in hints.items() if node[name] or split_named(name) or not others}
    if len(solid) > 1 or (not others and all(map(split_named, hints))):
        return dict(hints)
    guesses: dict[str, str | None] = {}
    for name, hint in hints.items():
        inside = set(map(folded, node[name]))
        if f"in{folded(name)}" in map(folded, others) or not split_named(name):
            continue
        repeats_classes = not inside.isdisjoint([*map(folded, others), *classes])
        is_all_beside_known = all(folded(other) in classes for other in others)
        alone_has_classes = len(inside) > 1 and not any(node[other] for other in others)
        if hint in tabled or repeats_classes or is_all_beside_known or alone_has_classes:
            guesses[name] = hint
        elif inside or (hint != "train" and len(others) > 1):  # `train` beside `car` and `bus` is a class
            guesses[name] = None
    return guesses


def _unwrap(places: dict[str, Place], classes: Collection[str]) -> dict[str, Place]:
    """Drops the folders that hold nothing but further folders and a few stray files."""
    while True:
        top = {place.names[0] for place in places.values() if place.names}
        deeper = any(len(place.names) > 1 for place in places.values())
        if len(top) != 1 or not deeper or folded(*top) in classes:
            return places
        places = {folder: replace(place, names=place.names[1:]) for folder, place in places.items()}


def _beside(place: Place, classes: Collection[str], interview: Interview) -> Place:
    """A folder beside a training split has a class only if it repeats one: `extra/ok`, but not `unsorted`."""
    at = next((at for at, name in enumerate(place.names) if folded(name) in classes), None)
    if not place.aside or at == 0:
        return place
    if at is None:
        return replace(place, names=())
    (split,) = interview.ask_splits({place.names[0]: None}, _WHAT_IS, none="None: draw its splits").values()
    return Place(place.names[at:], split)


def _class_level(paths: list[Names], classes: Collection[str], interview: Interview) -> int | None:
    """How deep the class folders lie. None where the classes are known, and are found at any depth."""
    levels = [sorted({names[at] for names in paths if len(names) > at}) for at in range(3)]
    options = {str(at + 1): some(names) for at, names in enumerate(levels) if len(names) > 1}
    is_known = any(folded(name) in classes for names in paths for name in names)
    if is_known and not interview.given("class_level"):
        return None
    if not options or list(options) == ["1"]:
        return 0
    top, inner = levels[0], levels[int(next(level for level in options if level != "1")) - 1]
    pairs = {(names[0], name) for names in paths for name in names[1:] if name in inner}
    repeats = max(Counter(name for _, name in pairs).values()) > 1
    holds = any(mentions(name, ORIGINS | CONTAINERS) for name, _ in pairs)
    doubt = repeats or holds or are_verdicts(inner)
    explained = (are_origins(inner) and not are_origins(top)) or (
        are_verdicts(top) and not are_verdicts(inner)
    )
    default = "1" if "1" in options and (explained or not doubt) else None
    return int(interview.ask("class_level", "Which folders are the classes?", options, default)) - 1


def _labelled(place: Place, level: int | None, classes: Collection[str]) -> Place:
    if level is None:
        level = next((at for at, name in enumerate(place.names) if folded(name) in classes), 0)
    if level >= len(place.names):
        return place
    below = place.names[level + 1 :]
    split = place.split or next(filter(None, map(split_named, below)), None)
    others = tuple(name for name in below if place.split or not split_named(name))
    return Place((*place.names[:level], *others), split, place.names[level])
