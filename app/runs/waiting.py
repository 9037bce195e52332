"""A retraining from the command line: start it, and wait for its results."""

from collections.abc import Collection
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from sqlalchemy.orm import Session

from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import waiting
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.service import find_project
from conceptloop.app.review.service import require_extraction
from conceptloop.app.runs import service
from conceptloop.app.runs.ranking import rivals
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results
from conceptloop.app.runs.schemas import NewRun, Results
from conceptloop.app.runs.warnings import HEAD, Kind, warnings_for
from conceptloop.app.terminal import say

Asked = TypeVar("Asked", bound=BaseModel)

_FLAGS = {"strength": "lambda", "model_id": "model"}


def retrain(name: str, *, harder: bool, **options: Any) -> Results:
    asked = parse(NewRun, options)
    with transaction() as db:
        warn(db, find_project(db, name))  # a mistyped name need not wait for a worker
    if asked.setting == "head":
        say(f"Warning: {HEAD}")
    waiting.ensure_worker()
    with transaction() as db:
        project = find_project(db, name)
        first = service.start_run(db, project, local_user(db), asked)
    waiting.wait(first.job_id)
    with transaction() as db:
        tries = service.try_harder(db, local_user(db), db.get_one(Run, first.id)) if harder else []
    for run in tries:
        waiting.wait(run.job_id)
    with transaction() as db:
        return results(project, rivals(first, [db.get_one(Run, run.id) for run in (first, *tries)])[0])


def check_again(name: str, number: int) -> Results:
    with transaction() as db:
        run = service.find_run(db, find_project(db, name), number)
        job = service.check_again(db, run)
    waiting.wait(job.id)
    with transaction() as db:
        run = db.get_one(Run, run.id)
        return results(run.project, run)


def warn(db: Session, project: Project, kinds: Collection[str] = get_args(Kind)) -> None:
    for warning in warnings_for(db, require_extraction(db, project)):
        if warning.kind in kinds:
            say(f"Warning: {warning.text}")


def parse(shape: type[Asked], options: dict[str, Any]) -> Asked:
    try:
        return shape(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        flags = [f"--{_FLAGS.get(field, field)}".replace("_", "-") for field in map(str, problem["loc"])]
        raise Refusal(": ".join([*flags, problem["msg"].removeprefix("Value error, ")]) + ".") from None
