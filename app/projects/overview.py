"""What a project's first page, and its card among the projects, show."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.jobs.records import Job
from conceptloop.app.projects import photos, service
from conceptloop.app.projects.records import Image, Import, Project
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.service import last_extraction
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.service import best_run
from conceptloop.app.runs.warnings import too_few_held_out
from conceptloop.images.splits import empty_cells
from conceptloop.thresholds import THRESHOLDS

_SAMPLED_CLASSES = 8
_PAIRS = 12
_LARGEST_MATRIX = 10  # classes; beyond that, a list of the commonest mistakes reads better


@dataclass(frozen=True)
class Overview:
    current: Import | None
    score: Score | None
    too_few: str | None  # held-out images for a verdict
    lookalikes: int
    pairs: list[tuple[Image, Image]]  # a held-out image, and its near copy among the training images
    best: Run | None
    pending: Import | None  # the newest import, if it is under way, waits at its plan or has failed
    additions: list[Import]
    extraction: Extraction | None
    scoring: Job | None
    unscored: bool
    samples: dict[int, list[int]]  # image ids by class
    notes: list[str]
    matrix: list[list[int]] | None
    mistakes: list[tuple[int, int, int]]
    fewest: int = THRESHOLDS.fewest


def overview(db: Session, project: Project) -> Overview:
    imports = service.imports_of(db, project)
    current = service.current_import(db, project)
    score = project.score or (current.report.score if current and current.report else None)
    present = select(Image.id).where(Image.of(project.id))
    reports = [each.report for each in imports if each.report and not each.undone]
    found = [(db.get_one(Image, a), db.get_one(Image, b)) for report in reports for a, b in report.pairs]
    shown = range(min(len(project.classes), _SAMPLED_CLASSES))
    each = 6 if len(shown) <= 4 else 3
    return Overview(
        current=current,
        score=score,
        too_few=too_few_held_out(db, project) if current else None,
        lookalikes=photos.count_lookalikes(db, project) if found else 0,
        pairs=[pair for pair in found if pair[0].lookalike][:_PAIRS],
        best=best_run(db, project),
        pending=imports[0] if imports and imports[0].report is None else None,
        additions=[each for each in imports if each.kind == "more" and each.report],
        extraction=last_extraction(db, project),
        scoring=service.scoring(db, project),
        unscored=db.scalar(present.where(Image.predicted.is_(None)).limit(1)) is not None,
        samples={
            label: list(db.scalars(present.where(Image.label == label).order_by(Image.id).limit(each)))
            for label in shown
        },
        notes=notes_of(project, current.report) if current and current.report else [],
        matrix=matrix_of(score, len(project.classes)) if score else None,
        mistakes=sorted((cell for cell in score.confusion if cell[0] != cell[1]), key=lambda cell: -cell[2])[
            :8
        ]
        if score
        else [],
    )


def notes_of(project: Project, report: Report) -> list[str]:
    return [*report.notes, *empty_cells(project.classes, project.counts)]


def matrix_of(score: Score, classes: int) -> list[list[int]] | None:
    if classes > _LARGEST_MATRIX:
        return None
    matrix = [[0] * classes for _ in range(classes)]
    for true, predicted, count in score.confusion:
        matrix[true][predicted] = count
    return matrix


def covers(db: Session, project: Project) -> list[int]:
    """Four images for the project's card, the classes taking turns."""
    present = select(Image.id).where(Image.of(project.id)).order_by(Image.id)
    classes = min(len(project.classes), 4)
    queries = (
        present.where(Image.label == at % classes).offset(at // classes).limit(1)
        for at in range(4 if classes else 0)
    )
    return [image_id for query in queries for image_id in db.scalars(query)]
