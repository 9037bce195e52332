"""Adds photos to a project. They get higher ids than all before, so earlier runs keep the data they had."""

from contextlib import nullcontext
from dataclasses import replace

from conceptloop.app.database import lock, transaction
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.projects import photos, service
from conceptloop.app.projects.records import Import, Model, Project
from conceptloop.app.review.gallery import mask_all
from conceptloop.app.review.service import newest_extraction
from conceptloop.images.entries import Listing
from conceptloop.runtime.data import predict
from conceptloop.worker import conditions, importing
from conceptloop.worker.context import JobContext
from conceptloop.worker.importing import Taken
from conceptloop.worker.loading import load_classifier, load_dataset, project_images
from conceptloop.worker.planning import planned


def run(job: JobContext) -> None:
    project, record = importing.begin(job)
    pooled = record.order.images.pool is not None
    listed = (
        nullcontext(conditions.pool_listing(project, record.id)) if pooled else planned(job, record, project)
    )
    with listed as listing, importing.workspace(job, project) as folder:
        if listing:
            _add(job, project, record, _with_outputs(listing, project), folder)


def _with_outputs(listing: Listing, project: Project) -> Listing:
    """Of several yes/no outputs, a class tells only the one that the project examines."""
    spec = project.teacher.spec
    if spec.target is None or listing.target:
        return listing
    outputs = range(len(spec.output_names))
    truths = {
        name: [label if at == spec.target else -1 for at in outputs]
        for label, name in enumerate(project.classes)
    }
    return replace(listing, entries=[replace(each, outputs=truths[each.label]) for each in listing.entries])


def _add(job: JobContext, project: Project, record: Import, listing: Listing, folder: str) -> None:
    with transaction() as db:
        present = project_images(db, project.id)
    taken = importing.take_in(
        listing,
        project.classes,
        project.teacher.spec.framing,
        folder,
        lambda share: job.progress(0.02 + 0.78 * share, f"Reading {len(listing.entries):,} images"),
        present,
    )
    if not taken.images:
        raise Refusal(f"There is no new image to add.{importing.why_none(taken.skipped)}")
    # Exported masks are named by these paths, and cameras start again at IMG_0001.
    paths = [image.packed.entry.file.path for image in taken.images]
    if not {row.path for row in present}.isdisjoint(paths):
        paths = [f"added-{record.id}/{path}" for path in paths]
        taken.notes.append(
            f"Some of the names were taken, so these photos are listed under added-{record.id}/."
        )
    if project.score:
        given = {entry.split for entry in listing.entries}
        taken.held_out = tuple(s for s in taken.held_out if s in project.score.splits or s in given)
    rows = taken.to_score(len(project.classes))
    labels = predict(
        load_classifier(project.teacher, job.device),
        load_dataset(project, taken.images).take(rows),
        lambda share: job.progress(0.8 + 0.18 * share, "Testing the model"),
    ).argmax(1)
    conditions.place_images(job, project, taken.images, [image.sha256 for image in taken.images])
    _save(job, project, record, taken, paths, dict(zip(rows.tolist(), labels.tolist(), strict=True)))


def _save(
    job: JobContext,
    before: Project,
    record: Import,
    taken: Taken,
    paths: list[str],
    predicted: dict[int, int],
) -> None:
    order, spec = record.order, before.teacher.spec
    with job.finish() as db:
        project = db.get_one(Project, before.id)
        lock(db, project)
        if (project.teacher.id, project.counts) != (before.teacher.id, before.counts):
            raise Conflict("The project changed while the photos were read. Try again.")
        if taken.window != spec.framing.window:  # its first 16-bit images
            framing = replace(spec.framing, window=taken.window)
            db.get_one(Model, project.teacher.id).spec = replace(spec, framing=framing)
        report = importing.record_images(db, project, taken, paths, predicted)
        photos.recount(db, project, taken.held_out)
        record = db.get_one(Import, record.id)
        record.report, record.skipped, record.previews = report, taken.skipped, None
        served = importing.release_uploads(db, *order.sources)
        if order.extract and (extraction := newest_extraction(db, project)):
            mask_all(db, extraction)
        if order.extract and len(predicted) < len(paths):
            service.score_images(db, project)
        job.result = {"import_id": record.id, "images": len(taken.images)}
    importing.discard(served)
