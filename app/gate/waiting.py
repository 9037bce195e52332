"""A check from the command line: start it, and wait for its results."""

from pathlib import Path
from typing import Any

from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.exports.files import write
from conceptloop.app.gate import service
from conceptloop.app.gate.records import Check
from conceptloop.app.gate.results import results
from conceptloop.app.gate.schemas import CheckResults, NewCheck
from conceptloop.app.jobs import waiting
from conceptloop.app.projects.service import find_project
from conceptloop.app.runs.waiting import parse, warn
from conceptloop.app.terminal import say


def check(project_name: str, *, report: Path | None, **options: Any) -> CheckResults:
    asked = parse(NewCheck, options)
    with transaction() as db:
        warn(
            db, find_project(db, project_name), service.WARNINGS
        )  # a mistyped name need not wait for a worker
    say(f"{service.HELD_OUT} `conceptloop models NAME --held-out FILE` lists them.")
    waiting.ensure_worker()
    with transaction() as db:
        started = service.start_check(db, find_project(db, project_name), local_user(db), asked)
    waiting.wait(started.job_id)
    with transaction() as db:
        done = db.get_one(Check, started.id)
        if report:
            from conceptloop.app.gate.report import report_html  # it brings the web framework with it

            write(report, [report_html(db, done).encode()])
        return results(db, done)
