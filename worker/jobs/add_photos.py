"""Adds photos to a project. They get higher ids than all before, so earlier runs keep the data they had."""

from dataclasses import replace

from conceptloop.app.database import lock, transaction
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.projects import service
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.records import Import, Model, Project
from conceptloop.app.review.gallery import mask_all
from conceptloop.app.review.service import newest_extraction
from conceptloop.images.layout import class_order, read_as_one_class, read_layout
from conceptloop.images.splits import Earlier
from conceptloop.worker import importing
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import project_images


def run(job: JobContext) -> None:
    project, record = importing.begin(job)
    order, spec = record.order, project.teacher.spec
    job.progress(0, "Listing the files")
    with transaction() as db:
        present = project_images(db, project.id)
    earlier = Earlier(
        {row.sha256: row.path for row in present}, {row.group: row.split for row in present if row.group}
    )
    with importing.open_files(order.images) as files, importing.workspace(job, project) as folder:
        listing = (
            read_as_one_class(files, order.label) if order.label else read_layout(files, project.classes)
        )
        class_order(listing.entries, project.classes, limit=max(limits().classes, len(project.classes)))
        taken = importing.take_in(
            listing,
            project.classes,
            spec.framing,
            folder,
            lambda share: job.progress(0.95 * share, f"Reading {len(listing.entries):,} images"),
            earlier,
        )
        if not taken.images:
            raise Refusal(f"There is no new image to add.{importing.why_none(taken.skipped)}")
        # Exported masks are named by these paths, and cameras start again at IMG_0001.
        used = {row.path for row in present}
        paths = [image.packed.entry.file.path for image in taken.images]
        if used.intersection(paths):
            paths = [f"added-{record.id}/{path}" for path in paths]
            taken.notes.append(
                f"Some of the names were taken, so these photos are listed under added-{record.id}/."
            )
        added = taken.counts(len(project.classes))
        with job.finish() as db:
            now = db.get_one(Project, project.id)
            lock(db, now)
            if (now.teacher.id, now.counts) != (project.teacher.id, project.counts):
                raise Conflict("The project changed while the photos were read. Try again.")
            now.counts = {
                split: [old + new for old, new in zip(now.counts[split], counts, strict=True)]
                for split, counts in added.items()
            }
            if taken.window != spec.framing.window:  # its first 16-bit images
                db.get_one(Model, now.teacher.id).spec = replace(
                    spec, framing=replace(spec.framing, window=taken.window)
                )
            importing.record_images(db, now, taken.images, paths, {})
            record = db.get_one(Import, record.id)
            record.report, record.skipped = taken.report(), taken.skipped
            served = importing.release_uploads(db, order.images)
            if order.extract:
                if extraction := newest_extraction(db, now):
                    mask_all(db, extraction)
                service.score_images(db, now)
            job.result = {"import_id": record.id, "images": len(taken.images)}
    importing.discard(served)
