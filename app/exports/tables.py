"""Ratings and results as flat tables, the same in CSV and in JSON."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Project
from conceptloop.app.review.answers import Answer, wording
from conceptloop.app.review.records import Concept, Extraction, Rating
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results
from conceptloop.app.spreadsheet import to_csv


class RatingRow(BaseModel):
    round: int
    extraction: int
    concept: int = Field(description="Its id, which is its pixel value in the exported masks")
    concept_name: str
    retired: bool = Field(description="The concept has since been split or merged")
    who: str
    settlement: bool
    answer: Answer | None
    wording: str
    name: str
    comment: str
    when: datetime
    newest: bool = Field(description="No later rating by that person, or no later settlement, replaces it")


class ResultRow(BaseModel):
    run: int
    verdict: str
    measure: str = Field(description="ias, importance (of a concept) or accuracy (of a class under an edit)")
    subject: str
    edit: str
    teacher: float | None
    student: float | None
    expert: float | None = None
    images: int | None = None
    teacher_low: float | None = None
    teacher_high: float | None = None
    student_low: float | None = None
    student_high: float | None = None


def rating_rows(db: Session, project: Project) -> list[RatingRow]:
    """Every rating that was ever given, oldest first."""
    found = db.execute(
        select(Rating, Concept, Extraction.round)
        .join(Concept, Concept.id == Rating.concept_id)
        .join(Extraction, Extraction.id == Concept.extraction_id)
        .where(Concept.project_id == project.id)
        .order_by(Rating.id)
    ).all()
    newest = {
        (rating.concept_id, None if rating.settles else rating.user_id): rating.id for rating, _, _ in found
    }
    counting = set(newest.values())
    return [
        RatingRow(
            round=round_,
            extraction=concept.extraction_id,
            concept=concept.number,
            concept_name=concept.title,
            retired=concept.retired,
            who=rating.user.name,
            settlement=rating.settles,
            answer=rating.answer,
            wording=wording(rating.answer),
            name=rating.name,
            comment=rating.comment,
            when=rating.created_at,
            newest=rating.id in counting,
        )
        for rating, concept, round_ in found
    ]


def result_rows(project: Project, run: Run) -> list[ResultRow]:
    found = results(project, run)

    def row(measure: str, subject: str = "", edit: str = "", **figures: float | None) -> ResultRow:
        about = {
            "run": run.id,
            "verdict": found.verdict,
            "measure": measure,
            "subject": subject,
            "edit": edit,
        }
        return ResultRow.model_validate(about | figures)

    rows = [row("ias", teacher=found.run.ias_before, student=found.run.ias_after)]
    rows += [
        row(
            "importance",
            each.decision.name,
            teacher=each.teacher,
            student=each.student,
            expert=each.decision.importance,
        )
        for each in found.concepts
    ]
    for group in found.groups:
        figures: dict[str, float | None] = {"images": group.student.total}
        for name, rate in (("teacher", group.teacher), ("student", group.student)):
            figures |= {name: rate.value, f"{name}_low": rate.low, f"{name}_high": rate.high}
        rows.append(row("accuracy", project.classes[group.label], group.edit, **figures))
    return rows


def as_csv(shape: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    return to_csv(list(shape.model_fields), (list(row.model_dump(mode="json").values()) for row in rows))


def as_json(shape: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    return TypeAdapter(list[shape]).dump_json(list(rows), indent=1)  # type: ignore[valid-type]
