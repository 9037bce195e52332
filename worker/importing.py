"""What the first import and later photos share: from an order's files to stored packs and image rows."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal, Unavailable
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.photos import images_folder
from conceptloop.app.projects.pictures import original, originals_key, pictures_key
from conceptloop.app.projects.records import Image, Import, Project, Upload
from conceptloop.app.projects.reports import SHOWN, Report
from conceptloop.app.projects.requests import Source
from conceptloop.app.settings import settings
from conceptloop.images.decode import Trait
from conceptloop.images.entries import Entry, Listing, Skipped, plural, some
from conceptloop.images.framing import Framing, Window
from conceptloop.images.lookalikes import find_lookalikes, thumbnail
from conceptloop.images.packs import Packed, Packing, pack
from conceptloop.images.sources import File, open_path, open_zips
from conceptloop.images.splits import Earlier, divide
from conceptloop.runtime.data import chunks, sample_rows
from conceptloop.worker import cache
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import ImageRow, StoredPictures, project_images

_ON_PURPOSE = ("mask", "excluded")  # such files must not crowd the damaged ones out of a report
_PAIRS = 24  # of look-alikes, in a report
_AT_ONCE = 256  # stored pictures
SCORED = 500  # images: enough to see how a model does, and the review need not wait for more
SCALE_NOTE = "Images with more than 8 bits"
_TRAITS: dict[Trait, str] = {
    "pages": "Of files with several pictures, the first or primary one is used: {}.",
    "slice": "These are slices of a volume, and each counts as a photo of its own: {}.",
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
        """A table's column counts before what the file says under the same name."""
        listed = {name.casefold() for name in self.packed.entry.columns}
        said = {name: cell for name, cell in self.packed.columns.items() if name.casefold() not in listed}
        return said | self.packed.entry.columns

    @property
    def sha256(self) -> str:
        return self.packed.entry.sha256 or self.packed.sha256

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
    held_out: tuple[str, ...]  # the splits that the model is scored on
    lookalikes: dict[str, str]  # by a held-out image's hash, that of a near copy among the training images

    def to_score(self, classes: int) -> np.ndarray:
        """The rows of a sample of the held-out and the challenge images, and of others if there is room."""
        labels, splits = (
            np.array([getattr(image, key) for image in self.images]) for key in ("label", "split")
        )
        most, rows = max(SCORED, 4 * classes), np.zeros(0, int)
        held_out, challenge = np.isin(splits, self.held_out), splits == "challenge"
        for kind in (held_out, ~held_out & ~challenge, challenge):
            among = np.flatnonzero(kind)
            rows = np.append(
                rows, among[sample_rows(labels[among], most if kind is challenge else most - len(rows))]
            )
        return np.sort(rows)


def begin(job: JobContext) -> tuple[Project, Import]:
    with transaction() as db:
        return db.get_one(Project, job.project_id), db.scalars(select(Import).filter_by(job_id=job.id)).one()


@contextmanager
def workspace(job: JobContext, project: Project) -> Iterator[str]:
    """A folder in the storage that outlasts the job only if the job finishes."""
    folder = images_folder(project, job.id)
    storage.delete_prefix(folder)  # what an attempt that was killed left behind
    attempt = f"{folder}{uuid.uuid4().hex[:12]}/"
    try:
        yield attempt
    except Refusal:  # not on any error: after a lost connection, the commit may have gone through
        if not job.finished:
            with suppress(Unavailable):
                storage.delete_prefix(attempt)
        raise


@contextmanager
def open_files(source: Source) -> Iterator[list[File]]:
    if source.path:
        with open_path(Path(source.path), limits(), scratch=settings().home) as files:
            yield files
        return
    with ExitStack() as stack:
        zips = {
            name: stack.enter_context(cache.held(key)) for name, key in find_upload(source).zip_keys.items()
        }
        yield stack.enter_context(open_zips(zips, limits(), scratch=settings().home))


def find_upload(source: Source) -> Upload:
    with transaction() as db:
        upload = db.get(Upload, source.upload)
    if upload is None:
        raise Refusal("The uploaded files are gone. Upload them again.")
    return upload


def stored_listing(project: Project) -> Listing:
    """A project's images, with all that is known of them, to be imported again."""
    with transaction() as db:
        rows = project_images(db, project.id)
    files = (File(row.path, row.length, partial(original, row)) for row in rows)  # type: ignore[arg-type]
    entries = [
        Entry(file, project.classes[row.label], row.split, row.group, row.columns, row.outputs, row.sha256)
        for file, row in zip(files, rows, strict=True)
    ]
    spec = project.teacher.spec
    target = None if spec.target is None else spec.output_names[spec.target]
    return Listing(entries, outputs=list(spec.output_names), target=target)


def store_packs(
    entries: Sequence[Entry], framing: Framing, folder: str, progress: Callable[[float], None]
) -> Packing:
    def store(number: int, pictures: bytes, originals: bytes) -> None:
        storage.put(pictures_key(f"{folder}{number}"), pictures)
        storage.put(originals_key(f"{folder}{number}"), originals)

    return pack(entries, framing, store, max_pixels=limits().pixels, progress=progress)


def take_in(
    listing: Listing,
    classes: Sequence[str],
    framing: Framing,
    folder: str,
    progress: Callable[[float], None],
    present: Sequence[ImageRow] | None = None,
) -> Taken:
    """`present` are the images that these are to join."""
    packing = store_packs(listing.entries, framing, folder, progress)
    old, hashes = present or (), [each.entry.sha256 or each.sha256 for each in packing.images]
    thumbnails = [*_thumbnails(framing, old), *(each.thumbnail for each in packing.images)]
    digests = [*(row.sha256 for row in old), *hashes]
    pairs = [(a, b) for a, b in find_lookalikes(thumbnails, known=len(old)) if digests[a] != digests[b]]
    earlier = None if present is None else _earlier(present, pairs)
    near = [(one - len(old), other - len(old)) for one, other in pairs if one >= len(old)]
    division = divide([each.entry for each in packing.images], hashes, earlier, near)
    labels = {name: label for label, name in enumerate(classes)}
    packs = {number: f"{folder}{number}" for number in {each.pack for each in packing.images}}
    images = [
        NewImage(each, packs[each.pack], labels[each.entry.label], division.splits[at])
        for at, each in enumerate(packing.images)
        if at in division.splits
    ]
    places = [(row.sha256, row.split) for row in old] + [
        (h, division.splits.get(at)) for at, h in enumerate(hashes)
    ]
    # The user's model has also seen the images that were drawn out of its training split.
    seen = {len(old) + at for at in division.splits if packing.images[at].entry.split == "train"}
    seen |= {at for at, (_, split) in enumerate(places) if split == "train"}
    lookalikes = {
        places[held][0]: places[trained][0]
        for pair in pairs
        for held, trained in (pair, pair[::-1])
        if places[held][1] in ("val", "test") and trained in seen and places[held][1] != places[trained][1]
    }
    notes = [*listing.notes, *division.notes]
    if tied := {
        at for pair in pairs for at in pair if places[pair[0]][1] == places[pair[1]][1] and at >= len(old)
    }:
        notes.append(
            f"Near copies of other images, in the same split as those: {plural(len(tied), 'image')}."
        )
    for trait, note in _TRAITS.items():
        if paths := [image.packed.entry.file.path for image in images if trait in image.packed.traits]:
            notes.append(note.format(some(paths, 10)))
    if packing.window and (deep := sum("deep" in image.packed.traits for image in images)):
        low, high = packing.window
        notes.append(
            f"{SCALE_NOTE} ({plural(deep, 'file')}) share one scale: {low:g} is black, {high:g} white."
        )
    return Taken(
        images,
        [*listing.skipped, *packing.skipped, *division.skipped],
        notes,
        packing.window,
        division.held_out,
        lookalikes,
    )


def _earlier(present: Sequence[ImageRow], pairs: Sequence[tuple[int, int]]) -> Earlier:
    return Earlier(
        {row.sha256: row.path for row in present},
        {row.group: row.split for row in present if row.group and row.split != "challenge"},
        [(new - len(present), present[old].split) for old, new in pairs if old < len(present)],
    )


def _thumbnails(framing: Framing, images: Sequence[ImageRow]) -> Iterator[np.ndarray]:
    pictures = StoredPictures(framing.size, images)
    return (thumbnail(picture) for rows in chunks(len(images), _AT_ONCE) for picture in pictures[rows])


def why_none(skipped: Sequence[Skipped]) -> str:
    """For a refusal, which leaves no report."""
    if not skipped:
        return ""
    reasons = "; ".join(f"“{each.file}” {each.reason}" for each in skipped[:3])
    return f" Skipped, {plural(len(skipped), 'file')}: {reasons}."


def record_images(
    db: Session, project: Project, taken: Taken, paths: Sequence[str], predicted: dict[int, int]
) -> Report:
    rows = (
        {
            "project_id": project.id,
            "path": path,
            "label": image.label,
            "split": image.split,
            "group": image.packed.entry.group,
            "sha256": image.sha256,
            "predicted": predicted.get(at),
            "pack": image.pack,
            "position": image.position,
            "offset": image.packed.offset,
            "length": image.packed.length,
            "columns": image.columns,
            "outputs": image.outputs,
        }
        for at, (image, path) in enumerate(zip(taken.images, paths, strict=True))
    )
    while batch := list(islice(rows, 2000)):
        db.execute(insert(Image.__table__), batch)  # type: ignore[arg-type]
    taken.skipped.sort(key=lambda skipped: skipped.file)
    meant = [each for each in taken.skipped if each.kind in _ON_PURPOSE]
    pairs = _mark_lookalikes(db, project, taken.lookalikes) if taken.lookalikes else []
    return Report(
        images=len(taken.images),
        skipped=len(taken.skipped),
        first_skipped=[*(each for each in taken.skipped if each.kind not in _ON_PURPOSE), *meant[:3]][:SHOWN],
        notes=taken.notes,
        lookalikes=len(pairs),
        pairs=pairs[:_PAIRS],
    )


def _mark_lookalikes(db: Session, project: Project, lookalikes: dict[str, str]) -> list[tuple[int, int]]:
    """Returns each one's id, and that of its copy."""
    rows = db.execute(select(Image.sha256, Image.id).where(Image.of(project.id)).order_by(Image.id)).all()
    ids = {row.sha256: row.id for row in rows}
    pairs = [(image_id, ids[lookalikes[digest]]) for digest, image_id in rows if digest in lookalikes]
    db.execute(update(Image), [{"id": image_id, "lookalike": True} for image_id, _ in pairs])
    return pairs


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
