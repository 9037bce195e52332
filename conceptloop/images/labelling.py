"""Whether the labels come from the folders or from tables, and from which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from conceptloop.errors import Refusal
from conceptloop.images import columns
from conceptloop.images.columns import Labels, is_circumstance, is_finding, is_headed
from conceptloop.images.entries import folded, plural, some
from conceptloop.images.finder import meant
from conceptloop.images.folders import folder_of
from conceptloop.images.questions import Interview, listed
from conceptloop.images.table import Table
from conceptloop.images.words import GUESSES, are_origins, are_verdicts, mentions

FOLDERS = "folders"
_QUESTION = "Where do the labels come from?"


@dataclass(frozen=True)
class Sources:
    folders: bool  # give labels
    labelling: list[Table]
    describing: list[Table]  # give only splits, groups and other columns


class _Offer:
    """What a table would say, before any question about its columns is asked."""

    def __init__(self, table: Table, known: Collection[str], draft: Interview) -> None:
        self.table = table
        self._file = columns.file_column(table, draft)
        self.candidates = columns.label_candidates(table, self._file)
        self.usual = columns.usual_labels(table, self.candidates, known, draft.given("target"))
        self.headings = [column.heading for column in table.columns]
        self.is_guess = mentions(table.stem, GUESSES)
        self.has_labels = not self.is_guess and not all(map(is_circumstance, self.candidates))
        self.is_headed = bool(self.usual and is_headed(self.usual))
        self.is_named = self.is_headed or bool(self.usual and is_finding(self.usual))
        self.likely = [self.usual] if self.usual and self.is_named else self.candidates

    @cached_property
    def rows(self) -> dict[str, int]:
        """By image."""
        rows = {}
        for row, files in enumerate(self.table.files(self._file)):
            if len(files) > 1:
                files = meant(files, self.usual[0].cells[row] if self.usual else "", self.table.split)
            if files:
                rows[files[0].path] = row
        return rows

    def said(self, labels: Labels | None) -> dict[str, str]:
        """By image. Nothing for several columns."""
        if not labels or len(labels) > 1:
            return {}
        spelt, cells = {value: folded(value) for value in labels[0].values}, labels[0].cells
        return {path: spelt[cells[row]] for path, row in self.rows.items() if cells[row]}


def choose_sources(
    tables: Sequence[Table], in_folders: Mapping[str, str], known: Collection[str], interview: Interview
) -> Sources:
    """`in_folders` has the class that its folder gives each image, and is empty if there are no such."""
    draft = Interview(interview.reading, draft=True)
    offers = [_Offer(table, known, draft) for table in tables]
    spelt = {name: folded(name) for name in set(in_folders.values())}
    folders = {path: spelt[name] for path, name in in_folders.items()}
    classes = set(map(folded, known))
    if folders:
        completing = [offer for offer in offers if offer.has_labels and _completes(offer, folders)]
        rivals = [o for o in offers if o.has_labels and o not in completing and _rivals(o, folders, classes)]
        if are_origins(spelt) and not classes:  # unlikely classes, so no table is passed over
            rivals = rivals or [
                o for o in offers if o.candidates and not o.is_guess and not _agrees(o, folders)
            ]
        default = _beside_folders(rivals, folders, classes, interview)
    else:
        completing = []
        rivals = [o for o in offers if o.has_labels] or [o for o in offers if o.candidates]
        default = _without_folders(rivals)
    if column := interview.given("label_column"):  # so a table is meant, whatever else there is
        having = [offer for offer in offers if all(map(offer.table.column, listed(column, offer.headings)))]
        default = _without_folders(
            [o for o in having if not o.is_guess] or [o for o in offers if o.candidates]
        )
        if not offers:
            raise Refusal(f"There is no table that names the images, so there is no column “{column}”.")
    options = {FOLDERS: f"The folders: {some(sorted(spelt))}"} if folders else {}
    offered = [
        o for o in offers if o.candidates and (o.has_labels or o.is_guess or o in rivals or not folders)
    ]
    apart = len(rivals) > 1 and len(set().union(*(o.rows for o in rivals))) == sum(
        len(o.rows) for o in rivals
    )
    for group in (default or [], rivals * apart, *([offer] for offer in offered)):
        if group:
            options[_value(group)] = _describe(group)
    answer = None if default is None else _value(default) or FOLDERS
    if given := interview.given("labels"):
        named = None if given in options else _understood(given, offers)
        answer = given if given in options else _value(named) if named else None
        if named and folders and not column and not any(offer in offered for offer in named):
            answer = FOLDERS  # it was brought for its splits, groups or other columns
        elif named:
            options.setdefault(_value(named), _describe(named))
    if not options:
        raise Refusal(f"{tables[0].name} has no column of classes. Add one, headed “label”.")
    text = f"“{given}” does not give the photos' labels. {_QUESTION}" if given and not answer else _QUESTION
    answer = interview.settle("labels", text, options, answer)
    names = listed(answer, [table.name for table in tables])
    chosen = completing if answer == FOLDERS else [offer for offer in offers if offer.table.name in names]
    unchosen = rivals if answer != FOLDERS else []  # their splits may be those of another labelling
    others = [
        o.table for o in offers if o not in chosen and not o.is_guess and not (o in unchosen and o.is_named)
    ]
    return Sources(answer == FOLDERS, [offer.table for offer in chosen], others)


def _value(offers: Sequence[_Offer]) -> str:
    return ",".join(offer.table.name for offer in offers)


def _describe(offers: Sequence[_Offer]) -> str:
    if len(offers) > 1:
        return f"These tables together: {some([offer.table.name for offer in offers])}"
    (offer,) = offers
    labels = offer.usual or next(iter(offer.candidates), ())
    example = f" ({labels[0].example})" if len(labels) == 1 else ""
    return f"{offer.table.name}, which lists {plural(len(offer.rows), 'photo')}{example}"


def _understood(given: str, offers: Sequence[_Offer]) -> list[_Offer] | None:
    """A table may be named by the end of its path, and a workbook stands for its sheets."""
    chosen = []
    for name in listed(given, [offer.table.name for offer in offers]):
        end = "/" + folded(name.replace("\\", "/"))
        paths = {o: [f"/{folded(path)}" for path in (o.table.name, o.table.sheet.path)] for o in offers}
        fitting = [o for o in offers if end in paths[o]] or [
            o for o in offers if any(path.endswith(end) for path in paths[o])
        ]
        settled = fitting if len(fitting) < 2 else _without_folders([o for o in fitting if o.has_labels])
        if not settled:
            return None
        chosen += settled
    return chosen


def _completes(offer: _Offer, folders: Mapping[str, str]) -> bool:
    """It labels images outside the class folders, as `val.csv` does a flat `val/`, and contradicts none."""
    said = offer.said(offer.usual)
    agrees = all(folders.get(path, label) == label for path, label in said.items())
    is_blank = _is_blank(offer) and not set(said.values()) <= {n for n in folders.values() if not n.isdigit()}
    is_alike = set(said.values()) <= set(folders.values())
    return bool(said.keys() - folders.keys()) and agrees and is_alike and not is_blank


def _rivals(offer: _Offer, folders: Mapping[str, str], known: Collection[str]) -> bool:
    """Whether one of its columns could be the labels in place of the folders."""
    names = set(folders.values())
    vouched = are_verdicts(names) or not names.isdisjoint(known)

    def is_plausible(labels: Labels) -> bool:
        values = set(offer.said(labels).values())
        is_measure = len(values) > 20 and not any(value[:1].isalpha() for value in values)
        if is_circumstance(labels) or (is_measure and not is_headed(labels)):
            return False
        named = is_headed(labels) or is_finding(labels)
        return not vouched or not values.isdisjoint(names) or (named and names.isdisjoint(known))

    return not _agrees(offer, folders) and any(map(is_plausible, offer.likely))


def _agrees(offer: _Offer, folders: Mapping[str, str]) -> bool:
    """One of its likely columns repeats the folders."""
    columns = filter(None, map(offer.said, offer.likely))
    return any(all(folders.get(path) == label for path, label in said.items()) for said in columns)


def _beside_folders(
    rivals: list[_Offer], folders: Mapping[str, str], known: Collection[str], interview: Interview
) -> list[_Offer] | None:
    """The tables that overrule the folders: none, or None if that is in doubt."""
    tables = _without_folders(rivals)
    if not rivals or not tables:
        return None if rivals else []
    if interview.given("target"):
        return tables
    said = {path: label for offer in tables for path, label in offer.said(offer.usual).items()}
    names, labels = set(folders.values()), set(said.values())
    placed = {(folder_of(path), label) for path, label in said.items()}
    above = [(labels.intersection(folded(folder).split("/")), label) for folder, label in placed]
    contradicted = any(named and label not in named for named, label in above)  # at any depth
    if 2 * len(said) <= len(folders) or contradicted or not labels.isdisjoint(names):
        return None
    renames = len({(folders.get(path), label) for path, label in said.items()}) == len(names) == len(labels)
    headed = all(offer.is_headed for offer in tables) and (renames or not are_verdicts(names))
    named = all(offer.is_named for offer in tables) and are_origins(names)
    return tables if headed or named or labels <= set(known) else None


def _without_folders(offers: list[_Offer]) -> list[_Offer] | None:
    """The tables that give the labels together, or None if that is in doubt."""
    named = [offer for offer in offers if offer.is_named]
    if named and len(named) < len(offers):
        offers = [offer for offer in offers if offer in named or not _only_describes(offer, named)]
    if len(offers) < 2:
        return offers if offers and not offers[0].is_guess else None
    together: dict[str, str] = {}
    for offer in offers:
        said = offer.said(offer.usual)
        contradicts = any(together.get(path, label) != label for path, label in said.items())
        is_unclear = any(
            not (offer.usual and other.usual) and not offer.rows.keys().isdisjoint(other.rows)
            for other in offers
            if other is not offer
        )
        is_foreign = together and said and set(said.values()).isdisjoint(together.values())
        if offer.is_guess or _is_blank(offer) or contradicts or is_unclear or is_foreign:
            return None
        together |= said
    return offers


def _only_describes(offer: _Offer, named: Sequence[_Offer]) -> bool:
    """It is about photos that have their labels from a headed column, and has none of those labels."""
    said = {path: label for other in named for path, label in other.said(other.usual).items()}
    values = {folded(value) for labels in offer.candidates for value in labels[0].values}
    return offer.rows.keys() <= said.keys() and values.isdisjoint(said.values())


def _is_blank(offer: _Offer) -> bool:
    """One value in every row may be a form that waits to be filled in."""
    return len(offer.rows) > 3 and len(set(offer.said(offer.usual).values())) == 1
