"""What a project's first page, and its card among the projects, show."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.jobs.records import Job
from conceptloop.app.projects import service
from conceptloop.app.projects.records import Image, Import, Project
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.service import last_extraction
from conceptloop.images.splits import empty_cells

_SAMPLED_CLASSES = 8
_LARGEST_MATRIX = 10  # classes; beyond that, a list of the commonest mistakes reads better


@dataclass(frozen=True)
class Overview:
    current: Import | None
    pending: Import | None  # the newest import, if it is under way or has failed
    additions: list[Import]
    extraction: Extraction | None
    scoring: Job | None
    unscored: bool
    samples: dict[int, list[int]]  # image ids by class
    notes: list[str]
    matrix: list[list[int]] | None
    mistakes: list[tuple[int, int, int]]


def overview(db: Session, project: Project) -> Overview:
    imports = service.imports_of(db, project)
    current = service.current_import(db, project)
    score = current.report.score if current and current.report else None
    own = select(Image.id).where(Image.project_id == project.id)
    shown = range(min(len(project.classes), _SAMPLED_CLASSES))
    each = 6 if len(shown) <= 4 else 3
    return Overview(
        current=current,
        pending=imports[0] if imports and imports[0].report is None else None,
        additions=[each for each in imports if each.kind == "more" and each.report],
        extraction=last_extraction(db, project),
        scoring=service.scoring(db, project),
        unscored=db.scalar(own.where(Image.predicted.is_(None)).limit(1)) is not None,
        samples={
            label: list(db.scalars(own.where(Image.label == label).order_by(Image.id).limit(each)))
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
    own = select(Image.id).where(Image.project_id == project.id).order_by(Image.id)
    classes = min(len(project.classes), 4)
    queries = (
        own.where(Image.label == at % classes).offset(at // classes).limit(1)
        for at in range(4 if classes else 0)
    )
    return [image_id for query in queries for image_id in db.scalars(query)]
