"""Checks and versions as the pages, the API and the report show them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.gate.records import Check
from conceptloop.app.gate.schemas import CheckOut, CheckResults, Version
from conceptloop.app.gate.service import list_checks
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs.reading import findings
from conceptloop.app.runs.records import FlagState, Run
from conceptloop.app.runs.service import list_runs


def describe(check: Check) -> CheckOut:
    return CheckOut(
        id=check.number,
        state=check.job.state,
        model_id=check.student_id,
        reviewed_id=check.teacher_id,
        **{
            name: getattr(check, name)
            for name in (
                "job_id",
                "created_at",
                "ruling",
                "verdict",
                "flags",
                "accuracy",
                "worst_group",
                "notes",
            )
        },
    )


def results(db: Session, check: Check) -> CheckResults:
    found = findings(check)
    return CheckResults(
        **dict(found),
        check=describe(check),
        passes=check.ruling == "passes",
        model=name_of(db, check),
        classes=check.project.classes,
        concepts=[decision.name for decision in check.decisions],
    )


def name_of(db: Session, check: Check) -> str:
    """Of the model that it checks."""
    return checked_name(check, model_names(check.project, *_records(db, check.project)))


def checked_name(check: Check, names: dict[int, str]) -> str:
    if check.student_id:
        return names[check.student_id]
    return (check.brought and check.brought.name) or "New weights"


def _records(db: Session, project: Project) -> tuple[list[Run], list[Check]]:
    return list_runs(db, project), list_checks(db, project)


def model_names(project: Project, runs: Sequence[Run], checks: Sequence[Check]) -> dict[int, str]:
    """By id. Weights that are brought twice keep their first name."""
    names = {project.teacher.id: "Imported model"}
    names |= {run.student_id: f"Model of run {run.number}" for run in runs if run.student_id}
    version = 1
    for check in reversed(checks):
        if check.brought and check.student_id and check.student_id not in names:
            version += 1
            names[check.student_id] = check.brought.name or f"Version {version}"
    return names


def versions(db: Session, project: Project) -> list[Version]:
    """Oldest first."""
    if not project.ready:
        return []
    runs, checks = _records(db, project)
    names, extraction = model_names(project, runs, checks), newest_extraction(db, project)
    records: list[Run | Check] = [*runs, *checks]
    judged = sorted((record for record in records if record.verdict), key=lambda record: record.created_at)
    repaired = {run.student_id for run in runs}
    # The imported model has figures before its audit too: those that a run or check compared another with.
    figures = {record.teacher_id: _as_teacher(record) for record in judged if record.accuracy is not None}
    figures |= {record.student_id: _as_student(record) for record in judged if record.student_id}
    return [
        Version(
            id=model.id,
            name=names[model.id],
            origin="imported"
            if model.parent_id is None
            else "repaired"
            if model.id in repaired
            else "brought",
            arch=model.spec.name,
            created_at=model.created_at,
            under_review=extraction is not None and extraction.model_id == model.id,
            **figures.get(model.id, {}),
        )
        for model in db.scalars(select(Model).where(Model.id.in_(names)).order_by(Model.id))
    ]


def _as_student(record: Run | Check) -> dict[str, Any]:
    judged = {"ruling": record.ruling} if isinstance(record, Check) else {"old_rule": record.old_rule}
    shown = _figures(record, record.flags, record.accuracy)
    return shown | judged | {"verdict": record.verdict, "worst_group": record.worst_group}


def _as_teacher(record: Run | Check) -> dict[str, Any]:
    flags = [replace(flag, status=None, after=flag.before) for flag in record.flags]
    return _figures(record, flags, record.teacher_accuracy)


def _figures(record: Run | Check, flags: list[FlagState], accuracy: float | None) -> dict[str, Any]:
    return {
        "judged_by": record.title,
        "address": record.address,
        "flags": flags,
        "accuracy": accuracy,
        "reliance": max((flag.after for flag in flags if flag.after is not None), default=None),
    }
