"""A retraining from the command line: start it, and wait for its results."""

from typing import Any

from pydantic import ValidationError

from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import waiting
from conceptloop.app.projects.service import find_project
from conceptloop.app.runs import service
from conceptloop.app.runs.ranking import rivals
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results
from conceptloop.app.runs.schemas import NewRun, Results


def retrain(name: str, *, harder: bool, **options: Any) -> Results:
    asked = _parse(options)
    with transaction() as db:
        find_project(db, name)  # a mistyped name need not wait for a worker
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


def _parse(options: dict[str, Any]) -> NewRun:
    try:
        return NewRun(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        flags = [f"--{field}".replace("_", "-").replace("strength", "lambda") for field in problem["loc"]]
        raise Refusal(": ".join([*flags, problem["msg"].removeprefix("Value error, ")]) + ".") from None
