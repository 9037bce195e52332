"""Keeps patients' names, ids and birth dates out of everything that an import shows or stores.

Folders, files and label tables are often named after the patient. They get their pseudonyms here, before
anything else has seen them, so no page, log or export needs to take care of its own.
"""

import hmac
import re
import secrets
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from conceptloop.images.kinds import PHOTO_SUFFIXES, SUFFIXES, TABLE_SUFFIXES, Unreadable, is_dicom
from conceptloop.images.sources import File
from conceptloop.images.words import split_named

# What follows a name without being part of it. A mask keeps its ending, so that it stays with its image.
_PLAIN_SUFFIXES = (*PHOTO_SUFFIXES, *TABLE_SUFFIXES, ".json", ".xml", ".npy", ".pdf")
_ENDING = re.compile(
    rf"([ _.-](mask|seg|segmentation|gt))?({'|'.join(map(re.escape, {*SUFFIXES, *_PLAIN_SUFFIXES}))})?$", re.I
)
_HEADER_BYTES = (2**13, 2**18, 2**26)  # tried in turn; the patient nearly always lies in the first
_SHORTEST_ID = 3  # a shorter one is also a label or a count, and tells nothing
_MANY = 20  # files; if most of this many have one id, an anonymiser wrote it


@dataclass(frozen=True)
class _Patient:
    id: str = ""
    name_and_birth: str = ""
    marks: frozenset[str] = frozenset()  # point to a patient wherever they stand: ids, dates, whole names
    words: frozenset[str] = frozenset()  # may also be ordinary words, such as the surname Good


@dataclass
class Veil:
    """Replaces what names a patient with a pseudonym, the same wherever it stands."""

    key: str = field(repr=False)
    marks: set[str] = field(default_factory=set, repr=False)
    words: set[str] = field(default_factory=set, repr=False)
    named: set[str] = field(default_factory=set, repr=False)  # folders and files named after their patient

    def pseudonym(self, text: str) -> str:
        """Keyed, since a plain hash of a name or an id is undone by trying them all."""
        return hmac.digest(self.key.encode(), _fold(text).encode(errors="replace"), "sha256")[:6].hex()

    def path(self, path: str) -> str:
        return re.sub(r"[^/\\]+", lambda part: self._part(part[0]), path)

    def table(self, rows: list[list[str]]) -> list[list[str]]:
        """The cells of a table, so that those that name files still match them."""
        if not (self.marks or self.words):
            return rows
        columns: dict[int, set[str]] = defaultdict(set)
        for row in rows:
            for at, cell in enumerate(row):
                columns[at].add(cell)
        hidden = {at: self._column(cells) for at, cells in columns.items()}
        return [[hidden[at][cell] for at, cell in enumerate(row)] for row in rows]

    def _column(self, cells: set[str]) -> dict[str, str]:
        # One surname may be a label by chance. A column that is full of them lists people.
        names = {cell for cell in cells if _fold(cell) in self.words}
        if len(names) < max(3, len(cells) / 2):
            names = set()
        return {
            cell: self._hide(cell) if cell in names or self._is_date(cell) else self.path(cell)
            for cell in cells
        }

    def _is_date(self, cell: str) -> bool:
        return bool(re.fullmatch(r"[\d/]+", cell)) and "/" in cell and self._has_mark(cell)

    def _part(self, part: str) -> str:
        stem = _stem(part)
        return (
            self._hide(stem) + part[len(stem) :]
            if _fold(stem) in self.named or self._has_mark(stem)
            else part
        )

    def _hide(self, text: str) -> str:
        return f"hidden-{self.pseudonym(text)}"

    def _has_mark(self, text: str) -> bool:
        """Marks are stored without punctuation, so any few words in a row may make one up."""
        if re.fullmatch(r"-?\d{1,3}[.,]\d+", text):  # a measurement: 1.00 is not patient 100
            return False
        words = _words(text)
        runs = ("".join(words[at : at + length]) for at in range(len(words)) for length in range(1, 7))
        return "".join(words) in self.marks or not self.marks.isdisjoint(runs)


def conceal(files: Sequence[File], key: str) -> tuple[list[File], Veil]:
    """Finds the DICOM files, gives each its patient, and renames all that is named after one."""
    veil = Veil(key)
    patients = {file.path: patient for file in files if (patient := _patient_of(file))}
    if not patients:
        return list(files), veil
    for patient in set(patients.values()):
        veil.marks |= patient.marks
        veil.words |= patient.words
    veil.named = _named_after_patients(patients)
    counts = Counter(text for each in patients.values() for text in (each.id, each.name_and_birth))
    common = {text for text, count in counts.items() if len(patients) >= _MANY and 2 * count > len(patients)}

    def veiled(file: File) -> File:
        patient = patients.get(file.path)
        texts = (patient.id, patient.name_and_birth) if patient else ()
        group = next((f"patient-{veil.pseudonym(t)}" for t in texts if t and t not in common), None)
        return replace(file, path=veil.path(file.path), dicom=patient is not None, patient=group)

    return sorted(map(veiled, files), key=lambda file: file.path), veil


def conceal_one(name: str, data: bytes) -> tuple[str, bytes]:
    """The name and the bytes of a single file, as they may be stored."""
    if not is_dicom(data):
        return name, data
    from conceptloop.images import dicom

    (file,), _ = conceal([File(name, len(data), lambda: data)], secrets.token_hex())
    with suppress(Unreadable):  # whoever decodes it will say so
        data = dicom.stripped(data)
    return file.path, data


def _patient_of(file: File) -> _Patient | None:
    """None unless the file is DICOM."""
    name = file.path.rpartition("/")[2].lower()
    if name.endswith(_PLAIN_SUFFIXES) or name == "dicomdir":
        return None
    with suppress(Unreadable):
        for size in _HEADER_BYTES:
            if not is_dicom(start := file.start(size)):
                return None
            from conceptloop.images import dicom  # here, since pydicom is slow to import

            if (details := dicom.personal_details(start)) is not None:
                return _patient(**details)
            if size >= file.size:
                break
        return _Patient()
    return None


@lru_cache(maxsize=64)  # a patient's files come in a row
def _patient(**details: str) -> _Patient:
    birth, whole_name = details.get("PatientBirthDate", ""), details.get("PatientName", "")
    marks: set[str] = set()
    words: set[str] = set()
    if len(day := "".join(_words(birth))) == 8:
        marks |= {day, day[6:] + day[4:6] + day[:4], day[4:] + day[:4]}
    for keyword in ("PatientID", "OtherPatientIDs", "AccessionNumber"):
        for text in ("".join(_words(each)) for each in details.get(keyword, "").split(",")):
            if len(text) >= _SHORTEST_ID:
                (words if text.isalpha() else marks).add(text)
            marks.update(re.findall(r"\d{6,}", text))  # the number is often written without its prefix
    # Family^Given^Middle^Title, and after "=" the same in another script.
    for name in re.split("[=,](?! )|', '", f"{whole_name}={details.get('OtherPatientNames', '')}"):
        parts = _words(" ".join(name.split("^")[:3]))
        words |= {part for part in parts if len(part) > 1 and part.isalpha()}
        if len(parts) > 1 and len("".join(parts)) > _SHORTEST_ID:
            marks |= {"".join(order) for order in (parts, parts[:2], parts[1::-1], parts[1:] + parts[:1])}
    return _Patient(
        _fold(details.get("PatientID", "")),
        _fold(f"{whole_name} {birth}"),
        frozenset(marks),
        frozenset(words),
    )


def _named_after_patients(patients: dict[str, _Patient]) -> set[str]:
    """The parts of paths that hold some of their own patient's name, unless they are a class or a split."""
    within: dict[str, set[_Patient]] = defaultdict(set)
    for path, patient in patients.items():
        for part in path.split("/"):
            within[_fold(_stem(part))].add(patient)
    crowd = max(5, len(set(patients.values())) / 100)
    return {
        part
        for part, inside in within.items()
        if len(inside) < crowd
        and not split_named(part)
        and any(_holds(part, each.marks | each.words) for each in inside)
    }


def _holds(part: str, texts: Iterable[str]) -> bool:
    """A short name must stand as a word of its own: “Li” is also in “slice”."""
    words = _words(part)
    joined = "".join(words)
    return any(text in (joined if len(text) > 3 or not text.isascii() else words) for text in texts)


def _stem(part: str) -> str:
    return _ENDING.sub("", part, count=1)


def _fold(text: str) -> str:
    """Without letter case and accents, which file names often lose."""
    if text.isascii():
        return text.strip().lower()
    letters = unicodedata.normalize("NFKD", text.strip().casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", _fold(text))
