"""What the first import and later photos share: from an order's files to stored packs and image rows."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal, Unavailable
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.pictures import original, originals_key, pictures_key
from conceptloop.app.projects.records import Image, Import, Project, Upload
from conceptloop.app.projects.reports import SHOWN, Report
from conceptloop.app.projects.requests import Source
from conceptloop.images.decode import Trait
from conceptloop.images.entries import SPLITS, Entry, Listing, Skipped, plural, some
from conceptloop.images.framing import Framing, Window
from conceptloop.images.packs import Packed, pack
from conceptloop.images.sources import File, open_path, open_zips
from conceptloop.images.splits import Earlier, divide
from conceptloop.worker import cache
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import project_images

SCALE_NOTE = "Images with more than 8 bits"
_TRAITS: dict[Trait, str] = {
    "pages": "Of files with several pictures, the first or primary one is used: {}.",
    "transparency": "Transparency is dropped, as in torchvision, and the colours under it are used: {}.",
}


@dataclass(frozen=True, slots=True)
class NewImage:
    packed: Packed
    pack: str
    label: int
    split: str

    @property
    def position(self) -> int:
        return self.packed.position

    @property
    def columns(self) -> dict[str, str]:
        return self.packed.entry.columns

    @property
    def outputs(self) -> list[int] | None:
        return self.packed.entry.outputs


@dataclass
class Taken:
    """The images of an import, stored but not yet recorded."""

    images: list[NewImage]
    skipped: list[Skipped]
    notes: list[str]
    window: Window | None

    def counts(self, classes: int) -> dict[str, list[int]]:
        counts: dict[str, list[int]] = {split: [0] * classes for split in SPLITS}
        for image in self.images:
            counts[image.split][image.label] += 1
        return counts

    def report(self) -> Report:
        self.skipped.sort(key=lambda skipped: skipped.file)
        return Report(
            images=len(self.images),
            skipped=len(self.skipped),
            first_skipped=self.skipped[:SHOWN],
            notes=self.notes,
        )


def begin(job: JobContext) -> tuple[Project, Import]:
    with transaction() as db:
        return db.get_one(Project, job.project_id), db.scalars(select(Import).filter_by(job_id=job.id)).one()


@contextmanager
def workspace(job: JobContext, project: Project) -> Iterator[str]:
    """A folder in the storage that outlasts the job only if the job finishes."""
    folder = f"{project.prefix}images/{job.id}/"
    storage.delete_prefix(folder)  # what an attempt that was killed left behind
    own = f"{folder}{uuid.uuid4().hex[:12]}/"
    try:
        yield own
    except Refusal:  # not on any error: after a lost connection, the commit may have gone through
        if not job.finished:
            with suppress(Unavailable):
                storage.delete_prefix(own)
        raise


@contextmanager
def open_files(source: Source) -> Iterator[list[File]]:
    if source.path:
        with open_path(Path(source.path), limits()) as files:
            yield files
        return
    zips = {name: cache.path(key) for name, key in find_upload(source).zip_keys.items()}
    with open_zips(zips, limits()) as files:
        yield files


def find_upload(source: Source) -> Upload:
    with transaction() as db:
        upload = db.get(Upload, source.upload)
    if upload is None:
        raise Refusal("The uploaded files are gone. Upload them again.")
    return upload


def stored_listing(project: Project) -> Listing:
    """A project's own images, with their classes, splits and groups, to be imported again."""
    with transaction() as db:
        rows = project_images(db, project.id)
    files = (File(row.path, row.length, partial(original, row)) for row in rows)  # type: ignore[arg-type]
    return Listing(
        [
            Entry(file, project.classes[row.label], row.split, row.group)
            for file, row in zip(files, rows, strict=True)
        ]
    )


def take_in(
    listing: Listing,
    classes: Sequence[str],
    framing: Framing,
    folder: str,
    progress: Callable[[float], None],
    earlier: Earlier | None = None,
) -> Taken:
    def store(number: int, pictures: bytes, originals: bytes) -> None:
        storage.put(pictures_key(f"{folder}{number}"), pictures)
        storage.put(originals_key(f"{folder}{number}"), originals)

    packing = pack(listing.entries, framing, store, max_pixels=limits().pixels, progress=progress)
    division = divide(
        [each.entry for each in packing.images], [each.sha256 for each in packing.images], earlier
    )
    labels = {name: label for label, name in enumerate(classes)}
    packs = {number: f"{folder}{number}" for number in {each.pack for each in packing.images}}
    images = [
        NewImage(each, packs[each.pack], labels[each.entry.label], division.splits[at])
        for at, each in enumerate(packing.images)
        if at in division.splits
    ]
    notes = [*listing.notes, *division.notes]
    for trait, note in _TRAITS.items():
        if paths := [image.packed.entry.file.path for image in images if trait in image.packed.traits]:
            notes.append(note.format(some(paths, 10)))
    if packing.window and (deep := sum("deep" in image.packed.traits for image in images)):
        low, high = packing.window
        notes.append(
            f"{SCALE_NOTE} ({plural(deep, 'file')}) share one scale: {low:g} is black, {high:g} white."
        )
    return Taken(images, [*listing.skipped, *packing.skipped, *division.skipped], notes, packing.window)


def why_none(skipped: Sequence[Skipped]) -> str:
    """For a refusal, which leaves no report."""
    if not skipped:
        return ""
    reasons = "; ".join(f"“{each.file}” {each.reason}" for each in skipped[:3])
    return f" Skipped were {plural(len(skipped), 'file')}: {reasons}."


def record_images(
    db: Session, project: Project, images: Sequence[NewImage], paths: Sequence[str], predicted: dict[int, int]
) -> None:
    rows = (
        {
            "project_id": project.id,
            "path": path,
            "label": image.label,
            "split": image.split,
            "group": image.packed.entry.group,
            "sha256": image.packed.sha256,
            "predicted": predicted.get(at),
            "pack": image.pack,
            "position": image.position,
            "offset": image.packed.offset,
            "length": image.packed.length,
            "columns": image.columns,
            "outputs": image.outputs,
        }
        for at, (image, path) in enumerate(zip(images, paths, strict=True))
    )
    while batch := list(islice(rows, 2000)):
        db.execute(insert(Image.__table__), batch)  # type: ignore[arg-type]


def release_uploads(db: Session, *sources: Source | None) -> list[str]:
    """Deletes the records of uploads that have served. Returns their files' prefixes, for `discard`."""
    ids = [source.upload for source in sources if source]
    uploads = db.scalars(select(Upload).where(Upload.id.in_(ids))).all()
    for upload in uploads:
        db.delete(upload)
    return [upload.prefix for upload in uploads]


def discard(prefixes: Sequence[str]) -> None:
    with suppress(Unavailable):  # the import stands; files left behind cost only space
        for prefix in prefixes:
            storage.delete_prefix(prefix)
