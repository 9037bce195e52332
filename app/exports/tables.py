"""Ratings, results and predictions as flat tables, the same in CSV and in JSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Project
from conceptloop.app.review.answers import Answer, wording
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Concept, Extraction, Rating
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results
from conceptloop.app.spreadsheet import to_csv
from conceptloop.check.status import Status
from conceptloop.reliance.estimate import Reliance, Share

Table = Literal["csv", "json"]
Kind = Literal["region", "condition"]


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
    kind: Kind = Field(description="A condition, such as the brightness or a column, has no mask")


class ResultRow(BaseModel):
    run: int
    verdict: str
    measure: str = Field(description="ias, importance, reliance (on a flag), accuracy or output_accuracy")
    subject: str = Field("", description="The concept, the flag, the class or the other output")
    edit: str = ""
    teacher: float | None = None
    student: float | None = None
    expert: float | None = None
    images: int | None = None
    teacher_low: float | None = None
    teacher_high: float | None = None
    student_low: float | None = None
    student_high: float | None = None
    concept: int | None = Field(None, description="Its id in its round; null for several at once")
    concept_name: str = Field("", description="Of what the row is about, or of what was edited")
    round: int | None = None
    kind: Kind | None = None
    status: Status | None = Field(None, description="Of a flagged concept")
    column: str | None = Field(None, description="With `cell`: the accuracy is of the photos with this value")
    cell: str | None = None


class PredictionRow(BaseModel):
    file: str
    split: str
    label: str
    teacher: str
    teacher_probability: float  # of the class that it says
    student: str | None = None
    student_probability: float | None = None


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
            kind="region" if concept.has_mask else "condition",
        )
        for rating, concept, round_ in found
    ]


def result_rows(project: Project, run: Run) -> list[ResultRow]:
    found = results(project, run)
    statuses = {flag.concept_id: flag.status for flag in found.flags}

    def row(measure: str, about: Sequence[Decision] = (), /, **cells: object) -> ResultRow:
        common: dict[str, object] = {"run": run.number, "verdict": found.verdict, "measure": measure}
        common["concept_name"] = " + ".join(dict.fromkeys(each.name for each in about))
        if len(about) == 1:
            (only,) = about
            common |= {"round": only.round, "concept": only.number, "status": statuses.get(only.concept_id)}
            common["kind"] = "condition" if only.condition else "region"
        return ResultRow.model_validate(common | cells)

    rows = [row("ias", teacher=found.run.ias_before, student=found.run.ias_after)]
    for each in found.concepts:
        # Importance is measured inside a mask, and a condition has none.
        both = {} if each.decision.condition else {"teacher": each.teacher, "student": each.student}
        rows.append(
            row(
                "importance",
                [each.decision],
                subject=each.decision.name,
                expert=each.decision.importance,
                **both,
            )
        )
    for flag in filter(None, (*found.flags, found.together)):
        about = [
            each for each in run.decisions if each.flagged and flag.concept_id in (None, each.concept_id)
        ]
        both = _both(flag.before, flag.after) if flag.before.tried else {}
        rows.append(
            row("reliance", about, subject=flag.name, status=flag.status, images=flag.before.tried, **both)
        )
    for group in (*found.groups, *found.by_column):
        rows.append(
            row(
                "accuracy",
                [run.decisions[concept - 1] for concept in group.values],
                subject=project.classes[group.label],
                edit=group.edit,
                column=group.column,
                cell=group.cell,
                images=group.student.total,
                **_both(group.teacher, group.student),
            )
        )
    for cost in found.outputs:
        right = {
            "teacher": 1 - cost.teacher_wrong / cost.total,
            "student": 1 - cost.student_wrong / cost.total,
        }
        subject = f"{'' if cost.label else 'no '}{cost.output}"
        rows.append(row("output_accuracy", subject=subject, edit="untouched", images=cost.total, **right))
    return rows


def _both(teacher: Share | Reliance, student: Share | Reliance) -> dict[str, float]:
    cells: dict[str, float] = {}
    for name, rate in (("teacher", teacher), ("student", student)):
        cells |= {name: rate.value, f"{name}_low": rate.low, f"{name}_high": rate.high}
    return cells


def form_of(file: str) -> Table:
    return "json" if file.lower().endswith(".json") else "csv"


def as_file(file: str, shape: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    if form_of(file) == "csv":
        return as_csv(shape, rows)
    return TypeAdapter(list[shape]).dump_json(list(rows), indent=1)  # type: ignore[valid-type]


def as_csv(shape: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    return to_csv(list(shape.model_fields), (list(row.model_dump(mode="json").values()) for row in rows))
