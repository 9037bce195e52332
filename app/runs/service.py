"""Starting runs, finding them, and judging and signing them."""

from dataclasses import replace
from typing import TypeVar

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock, now
from conceptloop.app.errors import Conflict, Forbidden, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.projects.records import Image, Model, Project
from conceptloop.app.review.decisions import Decision, decisions
from conceptloop.app.review.service import require_extraction
from conceptloop.app.runs.ranking import best_of, leader_of
from conceptloop.app.runs.records import Gallery, NewModel, Outcome, Run
from conceptloop.app.runs.schemas import MAX_EPOCHS, NewRun, Tolerance
from conceptloop.check.verdict import Judgement, judge
from conceptloop.models.spec import is_factory
from conceptloop.repair.options import Options
from conceptloop.thresholds import BUDGET

Part = TypeVar("Part")

# What "Try harder" varies, as multiples of a run's epochs, learning rate and λ.
_HARDER = ((2, 1, 1), (2, 3, 1), (3, 0.5, 0.25))


def start_run(db: Session, project: Project, user: User, asked: NewRun) -> Run:
    """Freezes the ratings and the set of images. A second click gets the run that the first one started."""
    lock(db, project)
    extraction = require_extraction(db, project)
    decided = decisions(db, extraction)
    if not can_retrain(decided):
        raise Conflict("No concept has been given an importance yet. Rate at least one, then retrain.")
    earlier = list_runs(db, project)
    run = Run(
        project_id=project.id,
        extraction_id=extraction.id,
        teacher_id=extraction.model_id,
        options=asked.options,
        new_model=_new_model(asked, db.get_one(Model, extraction.model_id), user),
        decisions=decided,
        flagged=sorted(decision.concept_id for decision in decided if decision.flagged),
        last_image_id=db.scalar(select(func.max(Image.id)).where(Image.project_id == project.id)),
        budgets=earlier[0].budgets if earlier else [BUDGET] * len(project.classes),
    )
    if asked.budget is not None:
        run.budgets = [asked.budget] * len(project.classes)
    twin = next((other for other in earlier if other.job.active and _orders(other) == _orders(run)), None)
    return twin or _enqueue(db, run, user)


def can_retrain(decided: list[Decision]) -> bool:
    return any(decision.importance is not None for decision in decided)


def _new_model(asked: NewRun, teacher: Model, user: User) -> NewModel | None:
    if asked.setting != "new":
        return None
    if asked.arch and is_factory(asked.arch) and not user.is_administrator:
        raise Forbidden(
            "Only an administrator can name a factory function, because it runs code on the worker."
        )
    return NewModel(asked.arch or teacher.spec.arch, asked.pretrained)


def _orders(run: Run) -> object:
    answers = [(decision.concept_id, decision.answer) for decision in run.decisions]
    return run.extraction_id, run.last_image_id, run.options, run.new_model, answers


def _enqueue(db: Session, run: Run, user: User) -> Run:
    """The caller holds the project's lock."""
    last = db.scalar(select(func.max(Run.number)).where(Run.project_id == run.project_id))
    run.number = (last or 0) + 1
    run.starter_id, run.job = user.id, jobs.enqueue(db, "retrain", run.project_id)
    db.add(run)
    db.flush()
    return run


def try_harder(db: Session, user: User, origin: Run) -> list[Run]:
    """Several settings on the same ratings and images, as one job each, so that workers can share them."""
    lock(db, origin.project)
    used = outcome_of(origin).used
    tries = [run for run in list_runs(db, origin.project) if run.origin == origin.number]
    if under_way := [run for run in reversed(tries) if run.job.active]:
        return under_way
    # A head alone and CoRe alone are the weak repairs: harder means the default one.
    if used.method == "core" or used.setting == "head":
        used = Options(setting="new" if origin.new_model else "all", flips=used.flips, seed=used.seed)
    frozen = (
        "project_id",
        "extraction_id",
        "teacher_id",
        "new_model",
        "decisions",
        "flagged",
        "last_image_id",
    )
    shared = {name: getattr(origin, name) for name in (*frozen, "budgets")}
    return [
        _enqueue(db, Run(**shared, origin=origin.number, options=_scaled(used, *factors, seed)), user)
        for seed, factors in enumerate(_HARDER, used.seed + len(tries) + 1)
    ]


def _scaled(used: Options, epochs: int, rate: float, strength: float, seed: int) -> Options:
    return replace(
        used,
        epochs=used.epochs and min(MAX_EPOCHS, used.epochs * epochs),
        learning_rate=used.learning_rate and used.learning_rate * rate,
        strength=used.strength and used.strength * strength,
        seed=seed,
    )


def list_runs(db: Session, project: Project) -> list[Run]:
    """Newest first."""
    return list(db.scalars(select(Run).where(Run.project_id == project.id).order_by(Run.id.desc())))


def find_run(db: Session, project: Project, number: int) -> Run:
    run = db.scalar(select(Run).where(Run.project_id == project.id, Run.number == number))
    if run is None:
        raise NotFound(f"“{project.name}” has no run {number}.")
    return run


def finished_run(db: Session, project: Project, number: int) -> Run:
    run = find_run(db, project, number)
    outcome_of(run)
    return run


def best_run(db: Session, project: Project) -> Run | None:
    return best_of(list_runs(db, project))


def require_best_run(db: Session, project: Project) -> Run:
    run = leader_of(list_runs(db, project))
    if run is None:
        raise Conflict(f"“{project.name}” has no repaired model yet. Retrain first.")
    if run.verdict == "harmed":
        raise Conflict(
            f"{run.title} harmed the model, and no other run on these flags did better. "
            f"Change the flags and retrain, or name it to take it all the same: --run {run.number}."
        )
    return run


def outcome_of(run: Run) -> Outcome:
    return _once_finished(run, run.outcome)


def gallery_of(run: Run) -> Gallery:
    return _once_finished(run, run.gallery)


def judgement_of(run: Run) -> Judgement:
    return judge(_once_finished(run, run.evidence), budget=run.budgets, threshold=run.threshold)


def _once_finished(run: Run, part: Part | None) -> Part:
    if part is None:
        raise Conflict(f"{run.title} has not finished, so it has no results.")
    return part


def judge_again(run: Run) -> None:
    judgement = judgement_of(run)
    run.verdict, run.worst_group = judgement.verdict, judgement.worst_group


def set_tolerance(db: Session, run: Run, given: Tolerance) -> None:
    lock(db, run)
    classes = len(run.budgets)
    if run.signed_at:
        raise Conflict("This run is signed off. Withdraw the sign-off before you change how it is judged.")
    if isinstance(given.budget, list) and len(given.budget) != classes:
        raise Refusal(f"Give one budget for all classes, or one for each of the {classes}.")
    if given.threshold not in (None, run.threshold) and classes != 2:
        raise Refusal("Only a model with two classes has a decision threshold.")
    if given.budget is not None:
        run.budgets = given.budget if isinstance(given.budget, list) else [given.budget] * classes
    run.threshold = given.threshold or run.threshold
    judge_again(run)


def sign_off(db: Session, run: Run, user: User, note: str) -> None:
    lock(db, run)
    outcome_of(run)
    note = note.strip()
    if not run.signed_at:
        run.signer_id, run.signed_as, run.signed_note, run.signed_at = user.id, user.name, note, now()
    elif (run.signer_id, run.signed_note) != (user.id, note):  # the same again is a double click
        raise Conflict(f"{run.signed_as} has signed this run off already.")


def withdraw_sign_off(db: Session, run: Run, user: User) -> None:
    lock(db, run)
    if run.signer_id not in (None, user.id) and not user.is_administrator:
        raise Forbidden(f"Only {run.signed_as} or an administrator can withdraw this sign-off.")
    run.signer_id, run.signed_as, run.signed_note, run.signed_at = None, "", "", None
