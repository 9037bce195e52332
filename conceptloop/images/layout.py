"""Which file belongs to which class and split, whether folders or tables say so."""

import fnmatch
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from conceptloop.errors import Refusal
from conceptloop.images.classes import respell
from conceptloop.images.entries import SPLITS, Entry, Listing, Skipped, folded, some
from conceptloop.images.finder import Finder
from conceptloop.images.folders import Place, folder_of, read_classes, read_splits
from conceptloop.images.kinds import TABLE_SUFFIXES, Unreadable
from conceptloop.images.labelling import Sources, choose_sources
from conceptloop.images.masks import find_masks
from conceptloop.images.outputs import aim
from conceptloop.images.patients import Veil, conceal
from conceptloop.images.questions import Interview, Reading
from conceptloop.images.rows import Row, Said, read_rows
from conceptloop.images.sheets import read_sheets
from conceptloop.images.sources import File
from conceptloop.images.table import Table, read_table

SUB_FOLDER = "sub-folder"  # the name of a column
_MOST_TABLES = 100


def read_layout(
    files: Sequence[File],
    known: Sequence[str] = (),
    interview: Interview | None = None,
    *,
    label: str | None = None,
    outputs: Sequence[str] = (),
    key: str | None = None,
) -> Listing:
    """The labelled images among `files`, spelt as the `known` classes are. `label` is the class of them all.

    `outputs` are the model's, if it has several yes/no outputs and their order is known. `key` makes
    patients' pseudonyms the same as in an earlier import.

    Raises `Unsettled` where two readings are plausible and the interview has no answer.
    """
    interview = interview or Interview(Reading())
    listing = Listing()
    files, veil = conceal(files, key or secrets.token_hex())
    files = _without_excluded(files, interview.reading.exclude, veil, listing)
    images = _photos(files, interview, listing)
    tables = _read_tables(files, images, interview.reading, veil, listing)
    folders = {folder_of(file.path) for file in images}
    if label and _overrules(label, folders, tables, known, interview):
        places = read_splits(folders, known, interview, ("val", "test", "challenge"))
        places = {folder: replace(place, label=label) for folder, place in places.items()}
        sources: Sources | None = Sources(True, [], tables)
    else:
        sources, places = _read_places(images, folders, tables, known, interview, label)
    if sources is None:
        raise Refusal(_no_classes(images, listing))
    said = read_rows(sources.labelling, sources.describing, known, outputs, interview)
    if sources.folders and tables and not label:
        listing.notes.append("The labels come from the folders.")
    if not sources.folders:
        labels = {row.label for rows in said.rows.values() for row in rows if isinstance(row.label, str)}
        places = read_splits(folders, labels, interview, (*SPLITS, "challenge"))
    if said.missing and listing.skipped:  # a row is not missing its file if that was left out on purpose
        left_out = Finder([File(each.file, 0, bytes) for each in listing.skipped])
        said.missing = [each for each in said.missing if not left_out(each.file)]
    _enter(images, places, said, listing)

    used = {table.sheet.path for table in (*sources.labelling, *sources.describing)}
    used.update(file.path for file in images)
    used.update(each.file for each in listing.skipped)
    if others := [file.path for file in files if file.path not in used]:
        listing.notes.append(f"Left aside as neither images nor their labels: {some(others)}.")
    return aim(listing, said.target, outputs) if said.target else respell(listing, known)


def _without_excluded(
    files: Sequence[File], patterns: Sequence[str], veil: Veil, into: Listing
) -> Sequence[File]:
    """A pattern may match any part of a path, from one slash to another."""
    for pattern in map(veil.path, patterns):
        inner = pattern.replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/")
        matches = re.compile(fnmatch.translate(f"*/{inner}/*"), re.IGNORECASE).match
        gone = {file.path for file in files if matches(f"/{file.path}/")}
        into.skipped += [Skipped(path, f"matches “{pattern}”", "excluded") for path in sorted(gone)]
        into.notes += [f"No file matches “{pattern}”."] * (not gone)
        files = [file for file in files if file.path not in gone]
    return files


def images_among(files: Sequence[File]) -> list[File]:
    images = [file for file in files if file.is_image]
    if not images:
        raise Refusal(
            "There are no images among the files. "
            "JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF, HEIC and DICOM are read; "
            "an archive inside another, or in a folder, is not."
        )
    return images


def _photos(files: Sequence[File], interview: Interview, into: Listing) -> list[File]:
    images = images_among(files)
    masks = {file.path for file in find_masks(images, interview)}
    into.skipped += [Skipped(path, "is a mask", "mask") for path in sorted(masks)]
    if masks:
        into.notes.append(
            "Masks are left out. To make a concept of what they show, give them to the page “Point at it” "
            "or to “conceptloop point NAME --masks DIR”, once the concepts are found."
        )
    return [file for file in images if file.path not in masks]


def _read_tables(
    files: Sequence[File], images: Sequence[File], reading: Reading, veil: Veil, into: Listing
) -> list[Table]:
    """The largest few, but not the text file that some tools keep for each image."""
    sheets = [file for file in files if file.size and file.path.lower().endswith(TABLE_SUFFIXES)]
    if not sheets:
        return []
    find = Finder(images)
    texts = [file for file in sheets if not (file.path.lower().endswith(".txt") and find(file.path[:-4]))]
    texts.sort(key=lambda file: (file.path.rpartition("/")[2] not in (reading.labels or ""), -file.size))
    tables: list[Table] = []
    for file in sorted(texts[:_MOST_TABLES], key=lambda file: file.path):
        try:
            read = [read_table(sheet, find) for sheet in read_sheets(file, reading.encoding, find, veil)]
        except Unreadable as reason:
            into.skipped.append(Skipped(file.path, str(reason), "unreadable"))
            continue
        tables += filter(None, read)
        if not any(read) and not file.path.lower().endswith(".txt"):
            into.notes.append(f"No column of {file.path} names the images, such as “{images[0].path}”.")
    return tables


def _overrules(
    label: str, folders: set[str], tables: Sequence[Table], known: Sequence[str], interview: Interview
) -> bool:
    """Whether the one class that was given for all stands, even if the files name another."""
    names = {name for folder in folders for name in folder.split("/")}
    names.update(value for table in tables for column in table.columns for value in column.values[:100])
    spelt = set(map(folded, names))
    others = [name for name in known if name != label and folded(name) in spelt]
    if not others:
        return True
    options = {"files": "The files: keep the classes that they give", "all": f"All are “{label}”"}
    text = f"All photos were to be “{label}”, but the files say {some(others)}. Which is right?"
    return interview.ask("label_from", text, options, None) == "all"


def _read_places(
    images: Sequence[File],
    folders: set[str],
    tables: Sequence[Table],
    known: Sequence[str],
    interview: Interview,
    label: str | None,
) -> tuple[Sources | None, dict[str, Place]]:
    """The folders are read as a draft first, so that nobody is asked about those that a table overrules."""
    tabled = {table.split for table in tables if table.split}
    classes = set(map(folded, known))

    def read(asking: Interview) -> dict[str, Place]:
        places = read_classes(read_splits(folders, known, asking, tabled), known, asking)
        if label:
            places |= {
                at: replace(p, label=label)
                for at, p in places.items()
                if folded(p.label or "") not in classes
            }
        return places

    places = read(Interview(interview.reading, draft=True) if tables else interview)
    names = {place.label for place in places.values() if place.label}
    has_classes = (
        len(names) > 1 or not classes.isdisjoint(map(folded, names)) or bool(known and names and not tables)
    )
    if not has_classes and not tables:
        return None, places
    labelled = ((file.path, places[folder_of(file.path)].label) for file in images if has_classes)
    sources = choose_sources(tables, {path: name for path, name in labelled if name}, known, interview)
    return sources, read(interview) if tables and sources.folders else places


def _no_classes(images: Sequence[File], listing: Listing) -> str:
    unread = [f"{each.file} {each.reason}." for each in listing.skipped if each.kind == "unreadable"]
    return " ".join(
        [
            f"The files do not say which class an image is in (the first is “{images[0].path}”).",
            *unread[:3],
            *[note for note in listing.notes if note.startswith("No ")][:3],
            "Put the images in one folder for each of two or more classes,",
            "or add a table with the columns “file” and “label”.",
        ]
    )


def _enter(images: Sequence[File], places: Mapping[str, Place], said: Said, into: Listing) -> None:
    into.notes += said.notes
    into.skipped += said.missing
    into.outputs = said.outputs
    listed = set(map(folder_of, said.rows))
    below = {at: "/".join(place.names) for at, place in places.items() if place.label or at in listed}
    if len(set(below.values())) < 2:
        below = {}
    has_tables = any(row.label is not None for rows in said.rows.values() for row in rows)
    unlabelled = "has no label in the table" if has_tables else "is not in a class folder"
    for file in images:
        folder = folder_of(file.path)
        place, rows = places[folder], said.rows.get(file.path, [])
        labels = _distinct_labels(rows, said) or ([place.label] if place.label else [])
        if len(labels) > 1:
            reason = f"is listed with different labels: {some(list(map(str, labels)))}"
            into.skipped.append(Skipped(file.path, reason, "conflict"))
        elif labels:
            into.entries.append(_entry(file, labels[0], place, below.get(folder, ""), rows, said))
        else:
            into.skipped.append(Skipped(file.path, unlabelled, "unlabelled"))


def _distinct_labels(rows: Sequence[Row], said: Said) -> list[str | dict[str, int]]:
    labels = [row.label for row in rows if row.label is not None]
    if len(labels) < 2:
        return labels
    if said.target and said.lists:  # a row for each finding
        return [{name: 1 for label in labels for name in label}]
    return list({folded(str(label)): label for label in labels}.values())


def _entry(
    file: File, label: str | dict[str, int], place: Place, below: str, rows: Sequence[Row], said: Said
) -> Entry:
    """A cell outranks a table's name, and that a folder's; but `train.csv` may list `val/` too."""
    columns = {SUB_FOLDER: below} if below and below != label else {}
    split = named = group = None
    for row in rows:
        columns |= row.columns
        split, named, group = split or row.split, named or row.table_split, group or row.group
    split = split or (place.split or named if named == "train" else named or place.split)
    group = group or file.patient
    if isinstance(label, str):
        return Entry(file, label, split, group, columns)
    truth = [label.get(name, 0 if said.lists else -1) for name in said.outputs]
    return Entry(file, "", split, group, columns, truth)
