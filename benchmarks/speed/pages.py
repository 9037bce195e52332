"""Fifty simulated reviewers and an engineer, all at work on the very large project.

They have no cache, and share the cores with the server, so a real team would see better times.
"""

import random
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.speed.bench import Bench, Client, duration
from benchmarks.speed.loop import PROJECT
from benchmarks.speed.targets import huge_project

_REVIEWERS = 50
_SECONDS = 120
_THINKING = (5, 15)  # seconds that a reviewer spends on a concept
_PAGES = "/projects/1"


class Person:
    def __init__(
        self, client: Client, times: dict[str, list[float]], stop: threading.Event, seed: int
    ) -> None:
        self._client, self._times, self._stop, self._chance = client, times, stop, random.Random(seed)

    def review(self) -> None:
        if self._stop.wait(self._chance.uniform(0, _THINKING[0])):
            return
        concepts = self._ask("Review, API", f"{PROJECT}/review").json()["concepts"]
        while True:
            self._ask("Review page", f"{_PAGES}/review")
            for concept in concepts:
                for example in concept["examples"][:4]:
                    self._ask("Picture", f"{PROJECT}/images/{example['image_id']}/picture")
                    self._ask("Photo", f"{PROJECT}/images/{example['image_id']}/original")
                    if concept["masks"]:
                        self._ask("Mask", f"{concept['masks']}/{example['image_id']}")
                answer = {"answer": self._chance.choice([0.0, 0.5, 1.0, "fine"])}
                self._ask("Save a rating", f"{PROJECT}/concepts/{concept['id']}/ratings", answer)
                self._ask("A concept's findings", f"{_PAGES}/review/concepts/{concept['id']}")
                if self._stop.wait(self._chance.uniform(*_THINKING)):
                    return

    def look_around(self) -> None:
        concept = self._client.ask("GET", f"{PROJECT}/review")["concepts"][0]["id"]
        images = sum(map(sum, self._client.ask("GET", PROJECT)["counts"].values()))
        while True:
            image = self._chance.randint(1, images)
            for name, address in {
                "Project list": "/",
                "Overview": _PAGES,
                "Images": f"{_PAGES}/images?after={image}",
                "Images with a concept": f"{_PAGES}/images?concept_id={concept}&after={image}",
                "Mistakes": f"{_PAGES}/images?mistakes=true",
                "One image": f"{_PAGES}/images/{image}",
                "Agreement": f"{_PAGES}/agreement",
                "Runs": f"{_PAGES}/runs",
                "Results": f"{_PAGES}/runs/1",
                "Models": f"{_PAGES}/models",
                "More photos": f"{_PAGES}/photos",
                "Pointing": f"{_PAGES}/point",
                "Summary": f"{_PAGES}/review/summary",
                "Workers": "/workers",
                "Results, API": f"{PROJECT}/runs/1/results",
            }.items():
                self._ask(name, address)
                if self._stop.wait(0.25):
                    return

    def _ask(self, name: str, address: str, body: dict[str, Any] | None = None) -> Any:
        began = time.perf_counter()
        response = self._client.request("POST" if body else "GET", address, json=body)
        self._times[name].append(time.perf_counter() - began)
        return response.raise_for_status()


def under_load(bench: Bench) -> None:
    count, seconds = (3, 6) if bench.smoke else (_REVIEWERS, _SECONDS)
    times: dict[str, list[float]] = defaultdict(list)
    stop = threading.Event()
    with huge_project(bench).server() as engineer, ExitStack() as stack:
        work: list[Callable[[], None]] = [Person(engineer, times, stop, 0).look_around]
        for number in range(1, count + 1):
            link = engineer.ask("POST", f"{PROJECT}/invitations", json={})["url"]
            reviewer = stack.enter_context(Client(link))
            account = {"name": f"Simulated reviewer {number}", "password": secrets.token_hex()}
            reviewer.post(link, data=account).raise_for_status()
            work.append(Person(reviewer, times, stop, number).review)
        pool = stack.enter_context(ThreadPoolExecutor(len(work)))
        stack.callback(stop.set)
        with bench.step(f"{count} reviewers and an engineer at work"):
            working = [pool.submit(task) for task in work]
            time.sleep(seconds)
            stop.set()
            for task in working:
                task.result()  # any refused request fails the benchmark
    everything = [each for taken in times.values() for each in taken]
    for name, taken in [*sorted(times.items()), ("All requests", everything)]:
        middle, high = np.percentile(taken, [50, 95])
        bench.note(name, f"p95 {duration(high)}, median {duration(middle)}, of {len(taken):,}")
