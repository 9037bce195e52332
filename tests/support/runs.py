"""A project whose first concept is flagged, and the same after one short retraining."""

from dataclasses import replace

import pytest

from conceptloop.synthetic import write_parts
from tests.support.clients import client_of, run_jobs
from tests.support.projects import import_project

API = "/api/projects/1"
QUICK = {"epochs": 2, "learning_rate": 0.003}


def rate(client, place, answer, **more):
    """Rates the concept that the review shows at this place. Returns its id."""
    concept_id = client.get(f"{API}/review").json()["concepts"][place]["id"]
    client.post(f"{API}/concepts/{concept_id}/ratings", json={"answer": answer, **more}).raise_for_status()
    return concept_id


def retrain(client, **options):
    """Runs a retraining to its end. Returns the run."""
    started = client.post(f"{API}/runs", json=QUICK | options).raise_for_status().json()
    run_jobs()
    return client.get(f"{API}/runs/{started['id']}").json()


@pytest.fixture(scope="session")
def verdict_files(user_files, tmp_path_factory):
    """Like `user_files`, with enough images for a verdict."""
    folder = tmp_path_factory.mktemp("parts")
    write_parts(folder, 220, size=user_files.size, marked=(1.0, 0.0))
    return replace(user_files, images=folder)


@pytest.fixture(scope="session")
def flagged_home(homes, verdict_files):
    with homes.new() as home:
        import_project(verdict_files, extract=True)
        rate(client_of(), 0, 0.0, name="red mark")
    return home


@pytest.fixture(scope="session")
def first_run_home(homes, flagged_home):
    with homes.new(copy_of=flagged_home) as home:
        retrain(client_of())
    return home


@pytest.fixture
def flagged(homes, flagged_home):
    """The administrator's client, in a home with project 1, "parts", ready to retrain."""
    with homes.new(copy_of=flagged_home):
        yield client_of()


@pytest.fixture
def after_run(homes, first_run_home):
    """The same, with run 1 finished."""
    with homes.new(copy_of=first_run_home):
        yield client_of()
