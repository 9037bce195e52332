"""Start-up, the demo, import against bare decoding, flat memory, and a very large project."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image

from benchmarks.speed.bench import Bench, Home, duration
from benchmarks.speed.inputs import LARGE, SMALL, SMOKE, Case
from benchmarks.speed.loop import PROJECT, command_loop, create_from_paths

_REPEATS = 5


def start(bench: Bench) -> None:
    files, home = bench.files(SMALL), bench.home()
    helps = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        home.command("--help")
        helps.append(time.perf_counter() - began)
    bench.note(f"`--help`, median of {_REPEATS}", duration(median(helps)))
    for state in ("a new home", "a home in use"):
        began = time.perf_counter()
        with home.server():
            bench.note(f"`serve` to the first page, in {state}", duration(time.perf_counter() - began))
    with home.server() as client:
        client.wait(create_from_paths(client, files))
        client.wait_until_idle()
        photo = {"photo": min(files.images.glob("*/*")).read_bytes()}
        jobs = [
            client.wait(client.ask("POST", f"{PROJECT}/trials", files=photo)["id"]) for _ in range(_REPEATS)
        ]
    for moment, what in (("started_at", "starts"), ("finished_at", "has its answer")):
        waits = [_between(job, "created_at", moment) for job in jobs]
        bench.note(f"“Try an image” {what}, median of {_REPEATS}", duration(median(waits)))


def cold(bench: Bench) -> None:
    """From starting a command, with no worker running, to its job's first step."""
    files, home = bench.files(SMOKE), bench.home()
    options = [f"--{name}={value}" for name, value in files.options.items()]
    imports, starts = [], []
    for number in range(1 if bench.smoke else _REPEATS):
        began = time.perf_counter()
        # Without Python's slow way out, which the command's time does not hold either.
        subprocess.run([sys.executable, "-c", "import os, torch, timm; os._exit(0)"], check=True)
        imports.append(time.perf_counter() - began)
        starts.append(datetime.now(UTC))
        home.command("create", f"cold {number}", *options)
    with home.server() as client:
        jobs = sorted(job["id"] for job in client.ask("GET", "/api/jobs") if job["kind"] == "import_project")
        # The first two lines of a job's log are the queue's and the supervisor's.
        steps = [client.ask("GET", f"/api/jobs/{job}/log")["lines"][2]["created_at"] for job in jobs]
    waits = [
        (datetime.fromisoformat(step) - at).total_seconds() for step, at in zip(steps, starts, strict=True)
    ]
    bench.note("`import torch, timm`, median", duration(median(imports)))
    bench.note("`create` to its job's first step, median", duration(median(waits)))
    bench.note("The second over the first", f"{median(waits) / median(imports):.2f}×")


def demo(bench: Bench) -> None:
    began = time.perf_counter()
    with bench.home().server("demo") as client:
        bench.note("`demo` to the first page", duration(time.perf_counter() - began))
        first = client.wait_for_concepts()[0]
        bench.note("`demo` to the review", duration(time.perf_counter() - began))
        client.ask("POST", f"{PROJECT}/concepts/{first['id']}/ratings", json={"answer": 0.0})
        with bench.step("Retrain, to the verdict"):
            client.wait(client.ask("POST", f"{PROJECT}/runs")["job_id"])
        bench.note("Verdict", client.ask("GET", f"{PROJECT}/runs/1")["verdict"])


def importing(bench: Bench) -> None:
    """With a tiny model, whose loading and scoring would otherwise be most of what is timed."""
    files = bench.files(Case(5000, 512, "test_resnet", 128))
    paths, cores = sorted(files.images.glob("*/*")), len(os.sched_getaffinity(0))
    with bench.home().server() as client, ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        client.wait(
            create_from_paths(client, files, "warm-up")
        )  # the worker has loaded, the files are cached
        client.wait_until_idle()
        list(pool.map(_decode, paths[:100]))
        bare = {}
        for name, size in (("decoding", None), ("decoding and resizing", files.case.size)):
            began = time.perf_counter()
            list(pool.map(partial(_decode, size=size), paths, chunksize=32))
            bare[name] = time.perf_counter() - began
        with bench.step("Import, from the request to its report"):
            job = client.wait(create_from_paths(client, files))
    for name, seconds in bare.items():
        ratio = _between(job, "created_at", "finished_at") / seconds
        bench.note(f"Over {name} alone, in {cores} processes ({duration(seconds)})", f"{ratio:.2f}×")


def memory(bench: Bench) -> None:
    """One epoch holds all that a retraining ever holds."""
    for count in (1000, 10_000):
        command_loop(bench.home(), bench.files(Case(count, 224, "densenet121", 224)), "--epochs", 1)


def time_left(bench: Bench) -> None:
    """What the progress bar promises, against what then happens."""
    with bench.home().server() as client:
        client.wait(create_from_paths(client, bench.files(LARGE)))
        first = client.wait_for_concepts()[0]
        client.wait_until_idle()
        client.ask("POST", f"{PROJECT}/concepts/{first['id']}/ratings", json={"answer": 0.0})
        for name, options in (("one epoch", {"epochs": 1}), ("the default", {})):
            address, promises = (
                f"/api/jobs/{client.ask('POST', f'{PROJECT}/runs', json=options)['job_id']}",
                [],
            )
            began = time.perf_counter()
            while (job := client.ask("GET", address))["state"] in ("queued", "running"):
                if job["seconds_left"] is not None:
                    promises.append(time.perf_counter() + job["seconds_left"])
                time.sleep(0.5)
            ended = time.perf_counter()
            errors = [abs(promise - ended) / (ended - began) for promise in promises]
            said = (
                f"median {median(errors):.0%}, at most {max(errors):.0%}" if errors else "too short to tell"
            )
            bench.note(f"Error of the time left, with {name} ({duration(ended - began)})", said)


def scale(bench: Bench) -> None:
    huge_project(bench)


@cache
def huge_project(bench: Bench) -> Home:
    """Made once, for `scale` and `pages`."""
    home = bench.home()
    command_loop(home, bench.files(Case(100_000, 32, "test_resnet", 32)))
    return home


def _decode(path: Path, size: int | None = None) -> None:
    with Image.open(path) as image:
        image.load()
        if size:
            image.resize((size, size), Image.Resampling.BILINEAR)


def _between(job: dict[str, Any], first: str, second: str) -> float:
    return (datetime.fromisoformat(job[second]) - datetime.fromisoformat(job[first])).total_seconds()
