"""A project whose first concept is flagged, and the same after one short retraining that fixes it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from conceptloop.synthetic import write_parts
from tests.support.clients import client_of, run_jobs
from tests.support.projects import SIZE, import_project

API = "/api/projects/1"
QUICK = {"epochs": 8, "learning_rate": 0.01}


def rate(client, place, answer, **more):
    """Rates the region that the review shows at this place, conditions aside. Returns its id."""
    shown = client.get(f"{API}/review").json()["concepts"]
    concept_id = [concept["id"] for concept in shown if concept["kind"] == "region"][place]
    client.post(f"{API}/concepts/{concept_id}/ratings", json={"answer": answer, **more}).raise_for_status()
    return concept_id


def retrain(client, **options):
    """Runs a retraining to its end. Returns the run."""
    started = client.post(f"{API}/runs", json=QUICK | options).raise_for_status().json()
    run_jobs()
    return client.get(f"{API}/runs/{started['id']}").json()


def write_chipped_parts(folder, count, *, marked=(1.0, 0.0), seed=0):
    """Every defective part also has a bright chip: at this size, no quick repair could learn the pinholes."""
    write_parts(folder, count, size=SIZE, marked=marked, seed=seed)
    rng = np.random.default_rng(seed)
    for path in sorted((folder / "defective").iterdir()):
        picture, (left, top) = Image.open(path), rng.integers(13, 17, 2)
        ImageDraw.Draw(picture).rectangle((left, top, left + 2, top + 2), fill="white")
        picture.save(path, quality=92, subsampling=0)


@pytest.fixture(scope="session")
def verdict_files(user_files, tmp_path_factory):
    """Like `user_files`, with enough images for a verdict."""
    folder = tmp_path_factory.mktemp("parts")
    write_chipped_parts(folder, 220)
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
