"""Simulated people, who go on working through the API whatever happens to the servers."""

import itertools
import random
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from benchmarks.speed.inputs import write_masks
from conceptloop.app.accounts import service, tokens
from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from conceptloop.synthetic import write_parts

PROJECT = "/api/projects/1"
SEEDS = (0, 1)  # one retraining of each is under way at all times
PATIENCE = 3600  # seconds; it only keeps a failure from hanging, and one job may be struck for most of a run
_MODEL = {"settings": {"arch": "timm:test_resnet", "size": [32, 32]}, "start": "scratch", "epochs": 3}


class MaybeDone(Exception):
    """The answer to a request was lost, and sent again it is refused: so it went through, it seems."""


@dataclass
class Tally:
    ratings: dict[int, str] = field(default_factory=dict)  # the acknowledged ones: id and comment
    unavailable: list[str] = field(default_factory=list)  # requests that were told to try again
    errors: list[str] = field(default_factory=list)  # every other answer that is not a success


class Person:
    """Like a load balancer, tries any server until one answers."""

    def __init__(self, urls: list[str], tally: Tally, name: str | None = None) -> None:
        with transaction() as db:
            user = service.create_user(db, name, "reviewer") if name else service.local_user(db)
            if name:
                service.add_member(db, db.get_one(Project, 1), user, "reviewer")
            secret = tokens.issue(db, user, "api", None)
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {secret}"}, timeout=60, trust_env=False
        )
        self._urls = itertools.cycle(urls)
        self.name, self.tally = user.name, tally

    def ask(self, method: str, path: str, *, once: bool = False, **options: Any) -> Any:
        """With `once`, the request is one that cannot be carried out twice."""
        deadline = time.monotonic() + PATIENCE
        for tries in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            try:
                response = self._client.request(method, next(self._urls) + path, **options)
            except httpx.TransportError:
                time.sleep(0.2)
                continue
            if response.is_success:
                return response.json()
            if tries and once and response.is_client_error:
                raise MaybeDone
            if response.status_code == 503:
                self.tally.unavailable.append(path)
            else:
                self.tally.errors.append(f"{method} {path}: {response.status_code} {response.text[:200]}")
            time.sleep(0.5)
        raise TimeoutError(f"no server carried out {method} {path}: {self.tally.errors[-1:]}")

    def wait(self, job_id: int) -> dict[str, Any]:
        deadline = time.monotonic() + PATIENCE
        while (job := self.ask("GET", f"/api/jobs/{job_id}"))["state"] in ("queued", "running"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"job {job_id} is stuck: {job}")
            time.sleep(0.5)
        return job


def set_up(engineer: Person, folder: Path) -> list[int]:
    """Train a tiny teacher and extract its concepts. Returns their ids."""
    write_parts(folder, 160, size=32, marked=(1.0, 0.0))
    started = engineer.ask(
        "POST", "/api/projects", json={"name": "faults", "images": {"path": str(folder)}} | _MODEL
    )
    errors = [engineer.wait(started["job_id"])["error"]]
    errors += [engineer.wait(job["id"])["error"] for job in engineer.ask("GET", "/api/jobs")]
    if any(errors):
        raise RuntimeError(f"the set-up failed: {errors}")
    concepts = [concept["id"] for concept in engineer.ask("GET", f"{PROJECT}/review")["concepts"]]
    # A settlement overrules the reviewers, so that every run with one seed must give the same weights.
    for concept in concepts:
        answer = 0.0 if concept == concepts[0] else "fine"
        engineer.ask("POST", f"{PROJECT}/concepts/{concept}/settlement", json={"answer": answer})
    return concepts


def retrain(engineer: Person, seed: int) -> None:
    engineer.wait(engineer.ask("POST", f"{PROJECT}/runs", json={"seed": seed, "epochs": 8})["job_id"])


def keep_retraining(engineer: Person, seed: int, stop: threading.Event) -> None:
    while not stop.is_set():
        retrain(engineer, seed)


def keep_trying_photos(engineer: Person, photo: bytes, stop: threading.Event) -> None:
    """So that the queue of short jobs is under fire too."""
    while not stop.wait(5):
        engineer.wait(engineer.ask("POST", f"{PROJECT}/trials", files={"photo": photo})["id"])


def keep_running_errands(engineer: Person, folder: Path, stop: threading.Event) -> None:
    """Uploads and imports a project, points with masks in it, and checks a model of the first project."""
    parts = folder / "errand"
    write_parts(parts, 40, size=32, seed=1, marked=(1.0, 0.0))
    images, masks = (
        Path(shutil.make_archive(str(each), "zip", each)).read_bytes()
        for each in (parts, write_masks(parts, folder / "outlines"))
    )

    def upload(content: bytes) -> dict[str, str]:
        return {"upload": engineer.ask("POST", "/api/uploads", files={"images": ("a.zip", content)})["id"]}

    for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        with suppress(MaybeDone):
            new = {"name": f"errand {number}", "images": upload(images)} | _MODEL
            started = engineer.ask("POST", "/api/projects", once=True, json=new)
            engineer.wait(started["job_id"])
            for job in engineer.ask("GET", "/api/jobs"):
                if job["project_id"] == started["project_id"]:
                    engineer.wait(job["id"])
            address = f"/api/projects/{started['project_id']}/brought"
            engineer.wait(engineer.ask("POST", address, once=True, json={"files": upload(masks)})["job_id"])
        budget = 0.01 + number / 10_000  # so that it is not taken for the check before
        engineer.wait(engineer.ask("POST", f"{PROJECT}/checks", json={"budget": budget})["job_id"])


def keep_rating(reviewer: Person, concepts: list[int], stop: threading.Event) -> None:
    chance = random.Random(reviewer.name)
    for number in itertools.count():
        if stop.wait(chance.uniform(0.1, 0.9)):
            return
        rating = {"answer": chance.choice([0.0, 0.5, 1.0, "fine"]), "comment": f"{reviewer.name}: {number}"}
        saved = reviewer.ask("POST", f"{PROJECT}/concepts/{chance.choice(concepts)}/ratings", json=rating)
        reviewer.tally.ratings[saved["id"]] = str(rating["comment"])
