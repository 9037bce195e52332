"""Brings a project its images and its model, for the first time or again with corrected settings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.database import lock, transaction
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects import photos, service
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.records import Image, Import, Model, Project, Upload
from conceptloop.app.projects.requests import Order, Source
from conceptloop.app.review.service import start_extraction
from conceptloop.images.classes import class_order, respell
from conceptloop.images.entries import Listing
from conceptloop.images.outputs import NO_OUTPUTS, aim, classes_for
from conceptloop.images.questions import NONE
from conceptloop.models.spec import Undecided
from conceptloop.repair.training import train
from conceptloop.runtime.data import Dataset, predict
from conceptloop.worker import importing
from conceptloop.worker.context import JobContext
from conceptloop.worker.importing import NewImage, Taken
from conceptloop.worker.loading import dataset_of, store_model
from conceptloop.worker.planning import planned
from conceptloop.worker.teacher import Teacher, complete_choices, make_teacher, read_weights, source_project


def run(job: JobContext) -> None:
    project, record = importing.begin(job)
    with _listed(job, record, project) as listing, importing.workspace(job, project) as folder:
        if listing:
            _import(job, project, record, listing, folder)


def _import(job: JobContext, project: Project, record: Import, listing: Listing, folder: str) -> None:
    order = record.order
    job.progress(0.02, "Loading the model")
    listing, classes, teacher = _load_model(job, record, listing)
    read = 0.6 if order.start == "weights" else 0.15  # the share of the job
    taken = importing.take_in(
        listing,
        classes,
        teacher.spec.framing,
        folder,
        lambda share: job.progress(0.05 + (read - 0.05) * share, f"Reading {len(listing.entries):,} images"),
    )
    if len({image.label for image in taken.images}) < 2:
        raise Refusal(f"Fewer than two classes have a usable image.{importing.why_none(taken.skipped)}")
    if order.start == "weights" and not any(entry.split in ("val", "test") for entry in listing.entries):
        taken.notes.append(
            "No held-out photos were given. If the model was trained on these, its accuracy is flattered."
        )
    spec = replace(teacher.spec, framing=replace(teacher.spec.framing, window=taken.window))
    teacher = replace(teacher, spec=spec)
    data = dataset_of(spec.size, taken.images)
    if order.start != "weights":
        _train(job, teacher, data, taken.images, order.epochs, since=read)
        read = 0.9

    rows = taken.to_score(len(classes))
    predicted = predict(
        teacher.model,
        data.take(rows),
        lambda share: job.progress(read + (0.97 - read) * share, "Testing the model"),
    ).argmax(1)
    _save(
        job,
        project,
        record,
        teacher,
        classes,
        taken,
        dict(zip(rows.tolist(), predicted.tolist(), strict=True)),
    )


def _load_model(job: JobContext, record: Import, listing: Listing) -> tuple[Listing, list[str], Teacher]:
    """With the classes, and the listing in their spelling, since the weights may name them."""
    order = record.order
    checkpoint = read_weights(order.weights) if order.weights else None
    choices = complete_choices(
        order, checkpoint, set(listing.outputs) or {each.label for each in listing.entries}
    )
    if listing.target:
        listing = aim(listing, order.reading.target or listing.target, choices.classes)
        classes = classes_for(listing.target or "")
    elif order.reading.target not in (None, NONE):
        raise Refusal(NO_OUTPUTS)
    else:
        listing = respell(listing, choices.classes or ())
        classes = class_order(listing.entries, choices.classes, limit=limits().classes)
    if len(classes) < 2:
        raise Refusal(f"There must be images of two or more classes.{importing.why_none(listing.skipped)}")
    outputs, target = listing.outputs, listing.outputs.index(listing.target) if listing.target else None
    try:
        teacher = make_teacher(
            order,
            choices,
            checkpoint,
            classes,
            job.device,
            entries=listing.entries,
            outputs=outputs,
            target=target,
        )
    except Undecided as undecided:
        with job.transaction() as db:
            db.get_one(Import, record.id).ties = list(undecided.ties)
        raise
    if outputs and teacher.spec.target is None:  # a new model has only the examined output
        listing.entries = [replace(entry, outputs=None) for entry in listing.entries]
    return listing, classes, teacher


@contextmanager
def _listed(job: JobContext, record: Import, project: Project) -> Iterator[Listing | None]:
    order = record.order
    if order.images.project_id is None:
        with planned(job, record, project) as listing:
            yield listing
    else:
        with transaction() as db:
            source = source_project(db.get(Project, order.images.project_id))
        yield importing.stored_listing(source)


def _train(
    job: JobContext,
    teacher: Teacher,
    data: Dataset,
    images: Sequence[NewImage],
    epochs: int | None,
    *,
    since: float,
) -> None:
    splits = np.array([image.split for image in images])
    training, validation = (data.take(np.flatnonzero(splits == split)) for split in ("train", "val"))
    if not len(validation):
        raise Refusal("There are too few images to train a model: none is left over to validate it.")
    train(
        teacher.model,
        training,
        validation,
        epochs=epochs,
        resume=job.load_checkpoint(),
        on_epoch=lambda _, checkpoint: job.save_checkpoint(checkpoint) if checkpoint else None,
        progress=lambda share: job.progress(since + (0.9 - since) * share, "Training the model"),
    )


def _save(
    job: JobContext,
    project: Project,
    record: Import,
    teacher: Teacher,
    classes: list[str],
    taken: Taken,
    predicted: dict[int, int],
) -> None:
    job.progress(0.98, "Saving")
    order, advice = record.order, teacher.advice
    obsolete = _folders(project, but=(f"images/{job.id}", f"checkpoints/{job.id}"))
    model = store_model(project, teacher.model, teacher.spec, None)
    with job.finish() as db:
        project = db.get_one(Project, project.id)
        lock(db, project)
        _carry_report(db, order, taken)
        _clear(db, job, project, record)
        uploads = db.scalars(
            select(Upload.id).filter_by(project_id=project.id)
        )  # also of attempts that failed
        obsolete += importing.release_uploads(db, *(Source(upload=upload) for upload in uploads))
        project.classes = classes
        db.add(model)
        paths = [image.packed.entry.file.path for image in taken.images]
        report = importing.record_images(db, project, taken, paths, predicted)
        record = db.get_one(Import, record.id)
        photos.recount(db, project, taken.held_out)
        score = project.score
        assert score  # some images have their prediction
        record.report = replace(report, model_notes=teacher.notes, score=score, advice=advice)
        record.skipped, record.previews = taken.skipped, None
        db.flush()
        db.refresh(project)
        # Concepts of a model that is fed wrongly would only waste the expert's time.
        is_misfed = advice and (advice.fix or score.accuracy < 0.5 / len(classes))  # far worse than guessing
        if order.extract and not is_misfed:
            start_extraction(db, project)
        if order.extract and len(predicted) < len(taken.images):
            service.score_images(db, project)
        job.result = {"import_id": record.id, "images": len(taken.images), "accuracy": score.accuracy}
    importing.discard(obsolete)


def _folders(project: Project, *, but: Sequence[str]) -> list[str]:
    """The project's stored files, by their folders, such as `masks/<id>`."""
    inside = (key.removeprefix(project.prefix).split("/") for key in storage.keys(project.prefix))
    return [project.prefix + folder for folder in {"/".join(parts[:2]) for parts in inside} - set(but)]


def _carry_report(db: Session, order: Order, taken: Taken) -> None:
    """What was said of the user's files stays true when their stored copies are imported again."""
    source = db.get(Project, order.images.project_id) if order.images.project_id else None
    if source and (first := service.current_import(db, source)) and first.report:
        taken.skipped += first.skipped
        taken.held_out = source.score.splits if source.score else taken.held_out
        scale = importing.SCALE_NOTE
        taken.notes = list(
            dict.fromkeys([*(n for n in first.report.notes if not n.startswith(scale)), *taken.notes])
        )


def _clear(db: Session, job: JobContext, project: Project, record: Import) -> None:
    """Removes all that was made under the settings before."""
    if service.is_rated(db, project):
        raise Conflict(
            "Concepts have been rated meanwhile. Correct the settings again, to get a new project."
        )
    service.cancel_jobs(db, project, but=job.id)
    db.execute(delete(Model).where(Model.project_id == project.id))
    db.execute(delete(Image).where(Image.project_id == project.id))
    # Through their jobs, so that an import that failed cannot be retried over this one.
    others = [each.job_id for each in service.imports_of(db, project) if each.id != record.id]
    db.execute(delete(Job).where(Job.id.in_(others)))
