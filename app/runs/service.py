"""Starting runs, finding them, and judging and signing them."""

from dataclasses import replace
from hashlib import sha256

from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock, now
from conceptloop.app.errors import Conflict, Forbidden, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.decisions import Decision, decisions
from conceptloop.app.review.service import find_model, require_extraction
from conceptloop.app.runs import judging
from conceptloop.app.runs.ranking import best_of, leader_of
from conceptloop.app.runs.records import NewModel, Outcome, Run
from conceptloop.app.runs.schemas import MAX_EPOCHS, NewRun, NewSignOff, Tolerance
from conceptloop.models.spec import is_factory
from conceptloop.repair.options import Options

# What "Try harder" varies, as multiples of a run's epochs, learning rate and λ, and what it keeps.
_HARDER = ((2, 1, 1), (2, 3, 1), (3, 0.5, 0.25))
_KEPT = ("project_id", "extraction_id", "teacher_id", "new_model", "decisions", "last_image_id")
_KEPT_TOLERANCE = ("budgets", "threshold", "teacher_threshold")


def start_run(db: Session, project: Project, user: User, asked: NewRun) -> Run:
    """Freezes the ratings and the set of images. A second click gets the run that the first one started."""
    lock(db, project)
    extraction = require_extraction(db, project)
    decided = decisions(db, extraction)
    if not can_retrain(decided):
        raise Conflict("No concept has been given an importance yet. Rate at least one, then retrain.")
    teacher = find_model(db, project, asked.model_id or extraction.model_id)
    run = Run(
        **judging.frozen(db, extraction, decided, teacher.id),
        options=asked.options,
        new_model=_new_model(asked, teacher, user),
        budgets=judging.budgets_for(db, project, teacher.id, asked.budget),
    )
    run.threshold = run.teacher_threshold
    active = (other for other in list_runs(db, project) if other.job.active)
    twin = next((other for other in active if _orders(other) == _orders(run)), None)
    return twin or judging.enqueue(db, run, user, "retrain")


def can_retrain(decided: list[Decision]) -> bool:
    return any(decision.importance is not None for decision in decided)


def _new_model(asked: NewRun, teacher: Model, user: User) -> NewModel | None:
    if asked.setting != "new":
        return None
    if asked.arch and is_factory(asked.arch) and not user.is_administrator:
        raise Forbidden(
            "Only an administrator can name a factory function, because it runs code on the worker.",
            field="arch",
        )
    return NewModel(asked.arch or teacher.spec.arch, asked.pretrained)


def _orders(run: Run) -> object:
    return judging.basis(run), run.options, run.new_model, run.budgets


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
    shared = {name: getattr(origin, name) for name in _KEPT + _KEPT_TOLERANCE}
    shared |= {"origin": origin.number, "flags": judging.unjudged(origin.decisions)}
    return [
        judging.enqueue(db, Run(**shared, options=_scaled(used, *factors, seed)), user, "retrain")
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
    return judging.newest_first(db, Run, project)


def find_run(db: Session, project: Project, number: int) -> Run:
    return judging.find(db, Run, project, number)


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
    return judging.once_finished(run, run.outcome)


def check_again(db: Session, run: Run) -> Job:
    """Gives a run that version 0.1 judged the present check, on its own answers and images."""
    lock(db, run)
    if not run.old_rule:
        raise Conflict(f"{run.title} is judged by the present rule already.")
    _require_unsigned(run)
    if not (run.recheck and run.recheck.active):
        run.recheck = jobs.enqueue(db, "recheck", run.project_id, run_id=run.id)
    return run.recheck


def set_tolerance(db: Session, run: Run, given: Tolerance) -> None:
    lock(db, run)
    classes = len(run.budgets)
    _require_unsigned(run)
    if run.old_rule:
        raise Conflict(f"{run.title} was judged by the old rule. Have it checked again first.")
    if isinstance(given.budget, list) and len(given.budget) != classes:
        raise Refusal(f"Give one budget for all classes, or one for each of the {classes}.")
    if given.threshold not in (None, run.threshold) and classes != 2:
        raise Refusal("Only a model with two classes has a decision threshold.")
    if given.budget is not None:
        run.budgets = given.budget if isinstance(given.budget, list) else [given.budget] * classes
    run.threshold = given.threshold or run.threshold
    judging.judge_again(run)


def _require_unsigned(run: Run) -> None:
    if run.signed_at:
        raise Conflict("This run is signed off. Withdraw the sign-off before you change how it is judged.")


def judgement_stamp(run: Run) -> str:
    """Changes with anything that a signer may have read of the verdict."""
    return sha256(repr((run.verdict, run.budgets, run.threshold, run.old_rule)).encode()).hexdigest()[:16]


def sign_off(db: Session, run: Run, user: User, given: NewSignOff) -> None:
    lock(db, run)
    outcome_of(run)
    note = given.note.strip()
    if given.stamp not in (None, judgement_stamp(run)):
        raise Conflict(
            "This run has been judged again since you read it, and its verdict is now "
            f"“{str(run.verdict).replace('_', ' ')}”. Nothing was signed. Reload, and read it again."
        )
    if run.recheck and run.recheck.active:
        raise Conflict("This run is being checked again. Sign it off once its new verdict is there.")
    if not run.signed_at:
        run.signer_id, run.signed_as, run.signed_note, run.signed_at = user.id, user.name, note, now()
    elif (run.signer_id, run.signed_note) != (user.id, note):  # the same again is a double click
        raise Conflict(f"{run.signed_as} has signed this run off already.")


def withdraw_sign_off(db: Session, run: Run, user: User) -> None:
    lock(db, run)
    if run.signer_id not in (None, user.id) and not user.is_administrator:
        raise Forbidden(f"Only {run.signed_as} or an administrator can withdraw this sign-off.")
    run.signer_id, run.signed_as, run.signed_note, run.signed_at = None, "", "", None
