"""Classes and splits from the names of folders."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from conceptloop.images.entries import Entry, Listing, Skipped, Split, folded, split_named
from conceptloop.images.sources import File

Placed = tuple[tuple[str, ...], File]  # the folders that are still to be explained, and the file


def read_folders(images: Sequence[File], known: Collection[str] = ()) -> Listing:
    """Class folders, with split folders above or below them and wrapper folders around either.

    A folder named like one of the `known` classes is never taken for a wrapper.
    """
    classes = {folded(name) for name in known}
    placed = _unwrap([(tuple(file.path.split("/")[:-1]), file) for file in images], classes)
    found: dict[str, tuple[str, Split | None]] = {}
    if _are_splits(placed, classes):
        by_folder = defaultdict(list)
        for folders, file in placed:
            if folders and split_named(folders[0]):
                by_folder[folders[0]].append((folders[1:], file))
        # Training first: its classes tell a class that is alone in another split from a wrapper.
        for name in sorted(by_folder, key=lambda name: split_named(name) != "train"):
            inner = _unwrap(by_folder[name], classes, within_split=True)
            found |= {file.path: (folders[0], split_named(name)) for folders, file in inner if folders}
            classes |= {folded(folders[0]) for folders, _ in inner if folders}
    else:
        for folders, file in placed:
            if folders:
                found[file.path] = folders[0], split_named(folders[1]) if len(folders) > 1 else None
    listing = Listing()
    for file in images:
        if file.path in found:
            listing.entries.append(Entry(file, *found[file.path]))
        else:
            listing.skipped.append(Skipped(file.path, "is not in a class folder", "unlabelled"))
    return listing


def split_of(path: str) -> Split | None:
    """The split that the folders above a file name, where they do not also give its class."""
    return next(filter(None, map(split_named, reversed(path.split("/")[:-1]))), None)


def _unwrap(placed: list[Placed], classes: Collection[str], *, within_split: bool = False) -> list[Placed]:
    """Drops the folders that hold nothing but further folders and a few stray files."""
    while True:
        top = {folders[0] for folders, _ in placed if folders}
        if len(top) != 1 or not any(len(folders) > 1 for folders, _ in placed):
            return placed
        (name,) = top
        if folded(name) in classes or (split_named(name) and not within_split):
            return placed
        placed = [(folders[1:], file) for folders, file in placed]


def _are_splits(placed: list[Placed], classes: Collection[str]) -> bool:
    """`valid/` beside `invalid/`, or `train/` beside `car/`, is a class."""
    top = {folders[0] for folders, _ in placed if folders}
    splits = {name for name in top if split_named(name) and folded(name) not in classes}
    with_classes = {folders[0] for folders, _ in placed if len(folders) > 1} & splits
    return bool(splits) and (splits == top or len(with_classes) >= 2)
