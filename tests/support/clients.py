"""The application in this process: HTTP clients, the command line, and jobs without a worker."""

import json
from functools import cache
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from conceptloop.app.accounts import access, service, tokens
from conceptloop.app.cli import main
from conceptloop.app.database import transaction
from conceptloop.app.jobs import waiting
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.app.server import create_app
from conceptloop.worker import attempts
from conceptloop.worker.execute import execute

application = cache(create_app)


def new_user(name, role="reviewer", *, project_id=None, project_role="reviewer"):
    with transaction() as db:
        user = service.create_user(db, name, role)
        if project_id:
            service.add_member(db, db.get_one(Project, project_id), user, project_role)
    return user


def session_of(user=None):
    """The value of a session cookie; by default the administrator's."""
    with transaction() as db:
        return tokens.issue(db, user or service.local_user(db), "session", None)


def anonymous_client():
    return TestClient(application(), base_url="http://127.0.0.1")


def client_of(user=None):
    client = anonymous_client()
    client.cookies.set(access.COOKIE, session_of(user), domain="127.0.0.1")
    return client


@pytest.fixture
def client(home):
    """Signed in as the administrator."""
    return client_of()


def run_jobs(*, allow_failure=False):
    """Run the queued jobs, and those that they queue, as a worker would. Returns them."""
    ran = []
    while True:
        with transaction() as db:
            job = db.scalar(select(Job).where(Job.state == "queued").order_by(Job.id).limit(1))
        if job is None:
            return ran
        attempts.claim(job.id, job.attempt, "tests", "the test process")
        execute(job.id, job.attempt, "cpu")
        with transaction() as db:
            ran.append(job := db.get(Job, job.id))
        assert allow_failure or job.state != "failed", f"{job.error}\n{job.detail}"


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli("extract", name, "--json")` gives `.status`, `.out`, `.err` and `.json()`. Jobs run in-process."""
    monkeypatch.setattr(waiting, "ensure_worker", lambda: run_jobs(allow_failure=True))

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err, json=lambda: json.loads(out))

    return run
