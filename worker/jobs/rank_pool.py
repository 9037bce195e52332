"""Reads a pool of unlabelled photos, and keeps those that are likeliest to fill a condition's empty cells."""

import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conceptloop.app import storage
from conceptloop.app.conditions.missing import gaps_now
from conceptloop.app.conditions.records import Pool, PoolPhoto
from conceptloop.app.conditions.service import condition_of
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.records import Project
from conceptloop.concepts.conditions import rank_unlabelled
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.pool import Ranked
from conceptloop.images.entries import Entry, folded
from conceptloop.images.layout import images_among
from conceptloop.images.packs import Packed
from conceptloop.images.patients import conceal
from conceptloop.images.sources import File
from conceptloop.worker import importing
from conceptloop.worker.concepts import Bench
from conceptloop.worker.context import JobContext
from conceptloop.worker.importing import NewImage
from conceptloop.worker.loading import load_dataset, project_images


def run(job: JobContext, pool_id: int) -> None:
    with transaction() as db:
        pool, present = db.get_one(Pool, pool_id), project_images(db, job.project_id)
        condition = condition_of(pool.concept)
        missing = gaps_now(db, db.get_one(Project, job.project_id), condition)
    bench = Bench.of(job, pool.concept.extraction_id)
    with importing.open_files(pool.source) as files, importing.workspace(job, bench.project) as folder:
        photos = images_among(conceal(files, bench.project.pseudonym_key)[0])
        new = _read(bench, photos, folder, {row.sha256 for row in present})
        values = np.array([_value(condition, each.packed) for each in new], object)
        ranked = rank_unlabelled(
            *(bench.model, condition, missing),
            load_dataset(bench.project, [row for row in present if row.split == "train"]),
            replace(load_dataset(bench.project, new), columns={condition.title: values}),
            bench.step(0.4, 0.95, "Looking for the missing photos"),
        )
        file = io.BytesIO()
        np.save(file, ranked.similarity)
        storage.put(key := f"{folder}similarity.npy", file.getvalue())
        with job.finish() as db:
            pool = db.get_one(Pool, pool_id)
            pool.similarity_key, pool.read, pool.left_out = key, len(new), len(photos) - len(new)
            for at, row in enumerate(ranked.rows):
                db.add(_record(pool, new[row], ranked, at))
                db.flush()  # one by one, so that the ids keep the order
            served = importing.release_uploads(db, pool.source)
    importing.discard(served)


def _read(bench: Bench, photos: Sequence[File], folder: str, known: set[str]) -> list[NewImage]:
    """Those that the project lacks, each once."""
    entries = [Entry(photo, "", group=photo.patient) for photo in photos]
    progress = bench.step(0, 0.4, f"Reading {len(entries):,} photos")
    packing = importing.store_packs(entries, bench.project.teacher.spec.framing, folder, progress)
    new = {each.sha256: each for each in packing.images if each.sha256 not in known}
    if not new:
        raise Refusal(f"There is no photo here that the project lacks.{importing.why_none(packing.skipped)}")
    return [NewImage(each, f"{folder}{each.pack}", 0, "") for each in new.values()]


def _record(pool: Pool, image: NewImage, ranked: Ranked, at: int) -> PoolPhoto:
    return PoolPhoto(
        pool_id=pool.id,
        path=image.packed.entry.file.path,
        sha256=image.sha256,
        group=image.packed.entry.group,
        pack=image.pack,
        offset=image.packed.offset,
        length=image.packed.length,
        cell=int(ranked.cells[at]),
        guessed=bool(ranked.guessed[at]),
        chance=float(ranked.chances[at]),
    )


def _value(condition: Condition, photo: Packed) -> str:
    """The column's value, if the file says it or lies in a folder of that name."""
    folders = {folded(name) for name in photo.entry.file.path.split("/")[:-1]}
    named = (name for name in condition.cell_names if folded(name) in folders)
    return photo.columns.get(condition.title) or next(named, "")
