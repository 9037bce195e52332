"""Starting checks, and what they rule."""

from pathlib import PurePath

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock
from conceptloop.app.errors import Refusal
from conceptloop.app.gate.records import Brought, Check, Ruling
from conceptloop.app.gate.schemas import NewCheck
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.projects.service import check_host_access, claim
from conceptloop.app.review.decisions import Decision, decisions
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.review.service import find_model, require_extraction
from conceptloop.app.runs import judging
from conceptloop.app.spreadsheet import to_csv
from conceptloop.check.verdict import Judgement

WARNINGS = ("no_flags", "few_held_out")  # the others are about a repair
HELD_OUT = "The model must not have been trained on the held-out photos, or it will look better than it is."


def start_check(db: Session, project: Project, user: User, asked: NewCheck) -> Check:
    """Freezes the ratings and the set of images. A second click gets the check that the first one started."""
    lock(db, project)
    extraction = require_extraction(db, project)
    if asked.threshold not in (None, 0.5) and len(project.classes) != 2:
        raise Refusal("Only a model with two classes has a decision threshold.", field="threshold")
    decided, earlier = decisions(db, extraction), list_checks(db, project)
    model = None if asked.weights else find_model(db, project, asked.model_id or project.teacher.id)
    audit = model is not None and model.id == project.teacher.id
    teacher_id = project.teacher.id if audit else _reviewed_model(db, extraction, decided)
    check = Check(
        **judging.frozen(db, extraction, decided, teacher_id),
        student_id=model and model.id,
        brought=_brought(asked),
        budgets=judging.budgets_for(db, project, model.id if model else teacher_id, asked.budget),
        threshold=asked.threshold or (judging.threshold_of(db, model.id) if model else 0.5),
    )
    if check.alone:
        check.teacher_threshold = check.threshold
    if check.brought:
        check_host_access(user, asked.settings.arch, check.brought.source)
    if twin := next(
        (other for other in earlier if other.job.active and _orders(other) == _orders(check)), None
    ):
        return twin
    claim(db, user, project, check.brought.source if check.brought else None)
    return judging.enqueue(db, check, user, "check")


def _brought(asked: NewCheck) -> Brought | None:
    if asked.weights is None:
        return None
    name = asked.name or PurePath(asked.weights.path or "").name
    return Brought(name, asked.weights.source(), asked.settings, asked.threshold)


def _reviewed_model(db: Session, extraction: Extraction, decided: list[Decision]) -> int:
    """The one on which the first flag was raised. An edit is a test because it moved that model."""
    flagged = [decision.concept_id for decision in decided if decision.flagged]
    raised = select(Extraction.model_id).join(Concept, Concept.extraction_id == Extraction.id)
    return (
        db.scalar(raised.where(Concept.id.in_(flagged)).order_by(Concept.id).limit(1)) or extraction.model_id
    )


def _orders(check: Check) -> object:
    return judging.basis(check), check.student_id, check.brought, check.budgets, check.threshold


def ruling_of(judgement: Judgement) -> Ruling:
    if judgement.passes:
        return "passes"
    flags = [*judgement.flags, *([judgement.together] if judgement.together else [])]
    exposed = any(flag.status == "remains" for flag in flags) or judgement.verdict == "harmed"
    return "fails" if exposed or judgement.weak else "unknown"


def list_checks(db: Session, project: Project) -> list[Check]:
    """Newest first."""
    return judging.newest_first(db, Check, project)


def find_check(db: Session, project: Project, number: int) -> Check:
    return judging.find(db, Check, project, number)


def held_out_csv(db: Session, project: Project) -> bytes:
    """The photos that no model may train on, if a check of it is to mean anything."""
    query = select(Image.path, Image.label, Image.split, Image.sha256).order_by(Image.path, Image.id)
    found = db.execute(query.where(Image.of(project.id), Image.split.in_(("test", "challenge"))))
    rows = ((path, project.classes[label], split, sha256) for path, label, split, sha256 in found)
    return to_csv(("file", "label", "split", "sha256"), rows)
