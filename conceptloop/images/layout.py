"""Which file belongs to which class and split, whether folders or tables say so."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptloop.errors import Refusal
from conceptloop.images.decode import SUFFIXES
from conceptloop.images.entries import Entry, Listing, Skipped, folded, plural, some
from conceptloop.images.folders import read_folders, split_of
from conceptloop.images.sources import TABLE_SUFFIXES, File
from conceptloop.images.table import Finder, Row, Table, read_table

_LARGEST_TABLE = 200 * 10**6  # bytes; a million rows of labels take less


def read_layout(files: Sequence[File], known: Sequence[str] = ()) -> Listing:
    """The labelled images among `files`. Labels take the spelling of the `known` classes."""
    images = _images(files)
    listing = read_folders(images, known)
    names = {entry.label for entry in listing.entries}
    has_classes = len(names) >= 2 or bool(set(map(folded, names)) & set(map(folded, known)))
    sheets = [file for file in files if file.path.lower().endswith(TABLE_SUFFIXES)]
    tables = _read_tables(sheets, images, needed=not has_classes)
    labelling = [table for table in tables if table.labelled]
    covered = {file.path for table in labelling for row in table.rows for file in row.files}
    if labelling and (not has_classes or 2 * len(covered) > len(images)):
        listing = _from_tables(images, labelling, listing.entries if has_classes else [])
    elif has_classes:
        tables = [table for table in tables if not table.labelled]
        listing = _with_details(listing, tables)
    elif not (known and names):
        raise Refusal(_no_classes(sheets, tables, images))
    used = {table.path for table in tables}
    others = [
        file.path for file in files if not file.path.lower().endswith(SUFFIXES) and file.path not in used
    ]
    if others:
        listing.notes.append(f"Left aside as neither images nor their labels: {some(others)}.")
    return respell(listing, known)


def read_as_one_class(files: Sequence[File], label: str) -> Listing:
    return Listing([Entry(file, label, split_of(file.path)) for file in _images(files)])


def class_order(entries: Sequence[Entry], given: Sequence[str] | None, *, limit: int) -> list[str]:
    """Sorted as torchvision's `ImageFolder` sorts them (1, 10, 2), unless the order is `given`."""
    found = sorted({entry.label for entry in entries})
    classes = list(given or found)
    if len(classes) > limit:
        raise Refusal(f"There are {len(classes):,} classes, past the limit of {limit:,}: {some(classes)}.")
    if unknown := sorted(set(found) - set(classes)):
        raise Refusal(f"There are images of {some(unknown)}, but the classes are {some(classes, 20)}.")
    return classes


def respell(listing: Listing, known: Sequence[str]) -> Listing:
    """`OK` and `ok` are one class, unless they are two known classes or two folders side by side."""
    counts = Counter(entry.label for entry in listing.entries)
    parents = defaultdict(set)
    for entry in listing.entries:
        above, folder, _ = f"/{entry.file.path}".partition(f"/{entry.label}/")
        if folder:
            parents[entry.label].add(above)
    spellings = defaultdict(list)
    # The training images' spelling set the order of the model's outputs.
    trained = {entry.label for entry in listing.entries if entry.split == "train"}
    found = sorted(counts.keys() - set(known), key=lambda name: (name not in trained, -counts[name], name))
    for name in [*known, *found]:
        spellings[folded(name).removesuffix(".")].append(name)
    renamed = {
        name: first
        for first, *others in spellings.values()
        for name in others
        if name not in known and not parents[name] & parents[first]
    }
    listing.notes += [f"“{name}” is taken for “{first}”." for name, first in renamed.items()]
    if renamed:
        listing.entries = [replace(e, label=renamed.get(e.label, e.label)) for e in listing.entries]
    return listing


def _images(files: Sequence[File]) -> list[File]:
    images = [file for file in files if file.path.lower().endswith(SUFFIXES)]
    if not images:
        raise Refusal(
            "There are no images among the files. "
            "JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF and HEIC are read; a zip inside a zip or folder is not."
        )
    return images


def _read_tables(sheets: Sequence[File], images: Sequence[File], *, needed: bool) -> list[Table]:
    if not sheets:
        return []
    find = Finder(images)
    read = (read_table(file, find, needed=needed) for file in sheets if file.size <= _LARGEST_TABLE)
    return [table for table in read if table]


def _no_classes(sheets: Sequence[File], tables: Sequence[Table], images: Sequence[File]) -> str:
    if tables:
        return f"{tables[0].path} has no column of classes. Add one, headed “label”."
    if sheets:
        return (
            f"No column of {sheets[0].path} names the images, such as “{images[0].path}”. Save it as "
            "CSV (UTF-8) with the columns “file” and “label”."
        )
    return (
        f"The files do not say which class an image is in (the first is “{images[0].path}”). Put the images "
        "in one folder for each of two or more classes, or add a CSV with the columns “file” and “label”."
    )


def _from_tables(images: Sequence[File], tables: Sequence[Table], in_folders: Sequence[Entry]) -> Listing:
    listing = Listing(notes=[f"The labels come from {some([table.path for table in tables])}."])
    folders = {entry.file.path: entry for entry in in_folders}
    said: dict[str, list[Row]] = defaultdict(list)
    for table in tables:
        for row in table.rows:
            where = f"{table.path}, line {row.line}"
            if files := _meant(row, where):
                said[files[0].path].append(row)
            else:
                listing.skipped.append(Skipped(row.name, f"is listed in {where}, but not there", "missing"))
    for file in images:
        rows = [row for row in said[file.path] if row.label]
        labels = {folded(row.label or ""): row.label or "" for row in rows}
        if len(labels) == 1:
            (label,) = labels.values()
            by_folder = folders[file.path].split if file.path in folders else split_of(file.path)
            split = next((row.split for row in rows if row.split), by_folder)
            listing.entries.append(Entry(file, label, split, rows[0].group and folded(rows[0].group)))
        elif labels:
            reason = f"is listed with different labels: {some(list(labels.values()))}"
            listing.skipped.append(Skipped(file.path, reason, "conflict"))
        else:
            listing.skipped.append(Skipped(file.path, "has no label in the table", "unlabelled"))
    return listing


def _meant(row: Row, where: str) -> list[File]:
    """The row's image, if it is there. Among namesakes, the one in the folder of its label or split."""
    files = row.files
    if len(files) > 1:
        label = folded(row.label or "")
        files = [file for file in files if label in folded(file.path).split("/")[:-1]] or files
        files = [file for file in files if split_of(file.path) == row.split] or files
    if len(files) > 1:
        raise Refusal(
            f"{where}: “{row.name}” could be {some([file.path for file in files])}. Add its folder."
        )
    return files


def _with_details(listing: Listing, tables: Sequence[Table]) -> Listing:
    """Splits and groups from tables, for images that have their class from a folder."""
    rows = {
        file.path: row
        for table in tables
        for row in table.rows
        if row.split or row.group
        for file in _meant(row, f"{table.path}, line {row.line}")
    }
    for at, entry in enumerate(listing.entries):
        if row := rows.get(entry.file.path):
            group = row.group and folded(row.group)
            listing.entries[at] = replace(entry, split=row.split or entry.split, group=group)
    if rows:
        listing.notes.append(f"A table gives the split or group of {plural(len(rows), 'image')}.")
    return listing
