"""What the jobs that extract concepts and add photos do for conditions."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial

from sqlalchemy import delete, insert, select

from conceptloop.app import storage
from conceptloop.app.conditions.records import Backdrop, Pool, PoolPhoto
from conceptloop.app.conditions.service import condition_of, original
from conceptloop.app.database import transaction
from conceptloop.app.projects.pictures import png
from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import Change, Concept, MaskSet, mask_set_key
from conceptloop.concepts.conditions import WHOLE, illustrate_conditions
from conceptloop.concepts.findings import Finding
from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.images.entries import Entry, Listing
from conceptloop.images.sources import File
from conceptloop.runtime.data import Dataset
from conceptloop.worker.concepts import Bench, new_concepts
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import Located, load_dataset, project_images
from conceptloop.worker.masks import Images


def new_condition_concepts(
    bench: Bench, images: Images, findings: Mapping[int, Finding]
) -> tuple[MaskSet, list[Concept]]:
    """For `add_concepts`, from the findings that are conditions."""
    mask_set = MaskSet.new(bench.extraction.id, "condition", [])
    found = [finding for finding in findings.values() if finding.condition]
    concepts = new_concepts(bench, mask_set, images, dict(enumerate(found, 1)))
    for concept in concepts:
        concept.name = concept.carried_name = (
            concept.finding.condition.title if concept.finding.condition else ""
        )
    return mask_set, concepts


def finish_extraction(bench: Bench, images: Images, data: Dataset) -> None:
    """Draws the probes' before and after pictures, and notes every photo's group if groups were found."""
    with transaction() as db:
        concepts = db.scalars(_CONDITIONS.where(Concept.extraction_id == bench.extraction.id)).all()
    pairs = illustrate_conditions(bench.model, data, {concept.id: concept.finding for concept in concepts})
    changes: dict[int, list[Change]] = {concept.id: [] for concept in concepts}
    for concept in concepts:
        for pair in pairs[concept.id]:
            name = f"{uuid.uuid4().hex}.png"
            storage.put(mask_set_key(bench.project, concept.mask_set_id, name), png(pair.after))
            decisions = pair.predicted_before, pair.predicted_after
            changes[concept.id].append(Change(images[pair.row].id, name, WHOLE, *decisions))
    with bench.job.transaction() as db:
        for concept_id, drawn in changes.items():
            db.get_one(Concept, concept_id).changes = drawn
    if groups := _groups(concepts):
        with transaction() as db:
            rows = project_images(db, bench.project.id)
        _note_backdrops(bench.job, bench.project, groups, rows, [row.sha256 for row in rows], replace=True)


def place_images(
    job: JobContext, project: Project, images: Sequence[Located], digests: Sequence[str]
) -> None:
    """Notes the groups of photos that are being added."""
    with transaction() as db:
        concepts = db.scalars(_CONDITIONS.where(Concept.project_id == project.id)).all()
    if groups := _groups(concepts):
        _note_backdrops(job, project, groups, images, digests, replace=False)


def pool_listing(project: Project, import_id: int) -> Listing:
    """The labelled photos that were handed over to that import."""
    with transaction() as db:
        photos = db.scalars(select(PoolPhoto).filter_by(import_id=import_id).order_by(PoolPhoto.id)).all()
        conditions = {
            photo.pool_id: condition_of(db.get_one(Pool, photo.pool_id).concept) for photo in photos
        }
    entries = []
    for photo in photos:
        condition, file = conditions[photo.pool_id], File(photo.path, photo.length, partial(original, photo))
        columns = {condition.column: condition.cell_names[photo.cell]} if condition.column else {}
        if photo.label is not None:
            label = project.classes[photo.label]
            entries.append(Entry(file, label, group=photo.group, columns=columns, sha256=photo.sha256))
    return Listing(entries)


_CONDITIONS = select(Concept).join(MaskSet).where(MaskSet.origin == "condition").order_by(Concept.id.desc())


def _groups(concepts: Sequence[Concept]) -> Condition | None:
    conditions = (concept.finding.condition for concept in concepts)
    return next((condition for condition in conditions if condition and condition.backdrops), None)


def _note_backdrops(
    job: JobContext,
    project: Project,
    groups: Condition,
    images: Sequence[Located],
    digests: Sequence[str],
    *,
    replace: bool,
) -> None:
    places = cells(groups, load_dataset(project, images)).tolist()
    rows = [
        {"project_id": project.id, "sha256": digest, "name": groups.cell_names[place]}
        for digest, place in zip(digests, places, strict=True)
        if place >= 0
    ]
    with job.transaction() as db:
        if replace:
            db.execute(delete(Backdrop).filter_by(project_id=project.id))
        if rows:
            db.execute(insert(Backdrop), rows)
