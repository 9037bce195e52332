"""What runs and the gate's checks share: freezing their input, queueing them, and judging their evidence."""

from dataclasses import replace
from statistics import fmean
from typing import Any, TypeVar

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.errors import Conflict, NotFound
from conceptloop.app.gate.records import Check
from conceptloop.app.jobs import service as jobs
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Extraction
from conceptloop.app.runs.records import FlagState, Judged, Run
from conceptloop.check.status import FlagResult
from conceptloop.check.verdict import Judgement, judge
from conceptloop.thresholds import BUDGET

Part = TypeVar("Part")
Record = TypeVar("Record", bound=Judged)


def frozen(db: Session, extraction: Extraction, decided: list[Decision], teacher_id: int) -> dict[str, Any]:
    """The fields of a record on today's answers and images."""
    project_id = extraction.project_id
    return {
        "project_id": project_id,
        "extraction_id": extraction.id,
        "teacher_id": teacher_id,
        "teacher_threshold": threshold_of(db, teacher_id),
        "decisions": decided,
        "flags": unjudged(decided),
        "last_image_id": db.scalar(select(func.max(Image.id)).where(Image.project_id == project_id)),
    }


def unjudged(decided: list[Decision]) -> list[FlagState]:
    return [FlagState(each.concept_id, each.number, each.name) for each in decided if each.flagged]


def threshold_of(db: Session, model_id: int) -> float:
    """The one that the model is used with: that of the run that made it, or else of its newest check."""
    for kind in (Run, Check):
        newest = select(kind.threshold).where(kind.student_id == model_id).order_by(kind.id.desc())
        if threshold := db.scalar(newest.limit(1)):
            return threshold
    return 0.5


def budgets_for(db: Session, project: Project, teacher_id: int, asked: float | None = None) -> list[float]:
    """Those of the last run on this model, or else of the run that made it, or else of its parent's."""
    if asked is not None:
        return [asked] * len(project.classes)
    for link in (Run.teacher_id, Run.student_id):
        if budgets := db.scalar(
            select(Run.budgets).where(link == teacher_id).order_by(Run.id.desc()).limit(1)
        ):
            return budgets
    imported = project.teacher.id
    return [BUDGET] * len(project.classes) if teacher_id == imported else budgets_for(db, project, imported)


def enqueue(db: Session, record: Record, user: User, job: str) -> Record:
    """The caller holds the project's lock."""
    kind = type(record)
    record.number = (
        db.scalar(select(func.max(kind.number)).where(kind.project_id == record.project_id)) or 0
    ) + 1
    record.starter_id, record.job = user.id, jobs.enqueue(db, job, record.project_id)
    db.add(record)
    db.flush()
    return record


def basis(record: Judged) -> object:
    """Two clicks with the same basis and settings are one."""
    answers = [(decision.concept_id, decision.answer) for decision in record.decisions]
    return record.extraction_id, record.teacher_id, record.last_image_id, answers


def newest_first(db: Session, kind: type[Record], project: Project) -> list[Record]:
    return list(db.scalars(select(kind).where(kind.project_id == project.id).order_by(kind.id.desc())))


def find(db: Session, kind: type[Record], project: Project, number: int) -> Record:
    record = db.scalar(select(kind).where(kind.project_id == project.id, kind.number == number))
    if record is None:
        raise NotFound(f"“{project.name}” has no {kind.KIND} {number}.")
    return record


def once_finished(record: Judged, part: Part | None) -> Part:
    if part is None:
        raise Conflict(f"{record.title} has not finished, so it has no results.")
    return part


def judgement_of(record: Judged) -> Judgement:
    evidence = once_finished(record, record.evidence)
    judgement = judge(
        evidence,
        budget=record.budgets,
        threshold=record.threshold,
        teacher_threshold=record.teacher_threshold,
    )
    if evidence.labels:
        return judgement
    # With no held-out image the check made no trial, but each flag still needs its status.
    flagged = [concept for concept, decision in enumerate(record.decisions, 1) if decision.flagged]
    return replace(judgement, flags=[FlagResult(each, "mark", [], "untested", "too_few") for each in flagged])


def judge_again(record: Judged) -> Judgement:
    judgement = judgement_of(record)
    record.verdict, record.worst_group = judgement.verdict, judgement.worst_group
    if plain := [group for group in judgement.groups if group.edit == "untouched"]:
        record.teacher_accuracy = fmean(group.teacher.value for group in plain)
        record.accuracy = fmean(group.student.value for group in plain)

    def state(flag: FlagResult) -> FlagState:
        decision = record.decisions[flag.concept - 1]
        figures = (flag.before.value, flag.after.value) if flag.before.tried else (None, None)
        return FlagState(decision.concept_id, decision.number, decision.name, flag.status, *figures)

    record.flags = [state(flag) for flag in judgement.flags]
    return judgement
