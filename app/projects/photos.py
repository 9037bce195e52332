"""Remove and relabel photos, undo an addition, and keep the project's figures in step with its images."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from conceptloop.app.errors import Conflict
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects import service
from conceptloop.app.projects.records import Image, Project, Upload
from conceptloop.app.projects.reports import Score
from conceptloop.app.projects.service import Leftovers
from conceptloop.app.review.gallery import mask_all
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs.held_out import needs_lookalikes
from conceptloop.images.entries import SPLITS

Cell = tuple[str, int, int | None, bool]  # split, label, prediction, look-alike


def images_folder(project: Project, job_id: int) -> str:
    """Where the packs of one import lie."""
    return f"{project.prefix}images/{job_id}/"


def relabel(db: Session, project: Project, image_id: int, name: str) -> int:
    """Returns the image's new id."""
    image = _present(db, project, image_id)
    service.check_class(project, name)
    label, target = project.classes.index(name), project.teacher.spec.target
    if label == image.label:
        return image.id
    outputs = image.outputs and [label if at == target else truth for at, truth in enumerate(image.outputs)]
    image.ended_by = new_id = _copy(db, image, label=label, outputs=outputs).id
    recount(db, project)
    if extraction := newest_extraction(db, project):
        mask_all(db, extraction)
    return new_id


def remove(db: Session, project: Project, image_id: int) -> None:
    _end(db, project, Image.id == _present(db, project, image_id).id)


def undo_import(db: Session, project: Project, import_id: int) -> Leftovers:
    """Takes out the photos of an addition. An import that did not finish is dropped, with those before it."""
    service.require_idle(db, project)
    record = service.find_import(db, project, import_id)
    if record.kind == "whole" and (record.report or not project.ready):
        raise Conflict("The first import cannot be undone. Delete the project instead.")
    if record.report:
        _end(db, project, Image.pack.startswith(images_folder(project, record.job_id)))
        record.undone = True
        return Leftovers([], in_use=False)
    unfinished = [
        each for each in service.imports_of(db, project) if not each.report and each.id <= record.id
    ]
    ids = [source.upload for each in unfinished for source in each.order.sources if source]
    prefixes = [upload.prefix for upload in db.scalars(select(Upload).where(Upload.id.in_(ids)))]
    prefixes += [images_folder(project, each.job_id) for each in unfinished]
    db.execute(delete(Upload).where(Upload.id.in_(ids)))
    db.execute(delete(Job).where(Job.id.in_([each.job_id for each in unfinished])))
    return Leftovers(prefixes, in_use=False)


def count_lookalikes(db: Session, project: Project) -> int:
    return db.execute(select(func.count()).where(Image.of(project.id), Image.lookalike)).scalar_one()


def recount(db: Session, project: Project, held_out: Sequence[str] = ()) -> None:
    """Call it whenever images or their predictions change. `held_out` are the splits that the score is on."""
    keys = Image.split, Image.label, Image.predicted, Image.lookalike
    rows = db.execute(select(*keys, func.count()).where(Image.of(project.id)).group_by(*keys))
    cells = {(split, label, said, alike): count for split, label, said, alike, count in rows}
    counts: dict[str, list[int]] = {split: [0] * len(project.classes) for split in SPLITS}
    for (split, label, _, _), count in cells.items():
        counts.setdefault(split, [0] * len(project.classes))[label] += count
    project.counts = counts
    project.score = _score(cells, held_out or (project.score.splits if project.score else SPLITS[1:]))


def _score(cells: dict[Cell, int], splits: Sequence[str]) -> Score | None:
    """A near copy of a training image flatters the model. It counts only in a class with too few others."""
    scored = {cell for cell in cells if cell[2] is not None}
    if not any(cell[0] in splits for cell in scored):
        splits = SPLITS
    held = {cell: count for cell, count in cells.items() if cell[0] in splits}
    unlike = Counter[int]()
    for (_, label, said, alike), count in held.items():
        unlike[label] += count * (said is not None and not alike)
    held = {cell: count for cell, count in held.items() if not cell[3] or needs_lookalikes(unlike[cell[1]])}
    totals, seen, confusion = Counter[int](), Counter[int](), Counter[tuple[int, int]]()
    for (_, label, said, _), count in held.items():
        totals[label] += count
        if said is not None:
            seen[label] += count
            confusion[label, said] += count
    if not seen:
        return None
    right = sum(totals[label] * confusion[label, label] / seen[label] for label in seen)
    tested = _right({cell: count for cell, count in held.items() if cell[0] == "test"})
    return Score(
        images=seen.total(),
        accuracy=right / sum(totals[label] for label in seen),
        test_accuracy=tested[0] / tested[1] if tested[1] else None,
        confusion=sorted((*pair, count) for pair, count in confusion.items()),
        splits=tuple(splits),
        total=totals.total(),
        challenge=_right({cell: count for cell, count in cells.items() if cell[0] == "challenge"}),
    )


def _right(cells: dict[Cell, int]) -> tuple[int, int]:
    """How many of the predictions are right, and how many there are."""
    counts = [(label == said, count) for (_, label, said, _), count in cells.items() if said is not None]
    return sum(count for is_right, count in counts if is_right), sum(count for _, count in counts)


def _present(db: Session, project: Project, image_id: int) -> Image:
    service.require_idle(db, project)
    image = service.find_image(db, project, image_id)
    if image.ended_by is not None:
        raise Conflict("This photo has been removed or relabelled meanwhile. Find it again among the images.")
    return image


def _copy(db: Session, image: Image, **changes: Any) -> Image:
    values = {column.key: getattr(image, column.key) for column in Image.__table__.columns}
    copy = Image(**values | changes | {"id": None})
    db.add(copy)
    db.flush()
    return copy


def _end(db: Session, project: Project, which: ColumnElement[bool]) -> None:
    """The row that marks the removal ends itself, so no state of the project holds it."""
    if first := db.scalar(select(Image).where(Image.of(project.id), which).limit(1)):
        mark = _copy(db, first).id
        db.execute(
            update(Image).where(Image.of(project.id), which | (Image.id == mark)).values(ended_by=mark)
        )
        recount(db, project)
