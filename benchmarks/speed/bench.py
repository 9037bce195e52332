"""The stopwatch, and installations to time."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

from benchmarks.services import until
from benchmarks.speed import inputs

PATIENCE = 6 * 3600  # seconds; it only keeps a failure from hanging
_SAMPLE_SECONDS = 0.25
_NEW_PEAK = 1.02
_NOT_PASSED = 3  # the exit status of `check`

T = TypeVar("T")


class Bench:
    def __init__(self, scratch: Path, kept: Path, *, smoke: bool) -> None:
        self.scratch, self.smoke, self.part = scratch, smoke, ""
        self.running: list[psutil.Process] = []  # the product's processes; the browser is not one of them
        self.took: dict[str, float] = {}  # seconds, by step
        self._kept = kept

    def files(self, case: inputs.Case) -> inputs.Files:
        files = inputs.make(replace(inputs.SMOKE, lit=case.lit) if self.smoke else case, self._kept)
        self.note("Input", str(files.case))
        return files

    def home(self) -> "Home":
        return Home(self, Path(tempfile.mkdtemp(dir=self.scratch)))

    def note(self, step: str, result: str, memory: str = "", largest: str = "") -> None:
        print(f"| {self.part} | {step} | {result} | {memory} | {largest} |", flush=True)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Times the block, and samples memory: the sum of the processes' PSS, and the largest RSS."""
        peaks, done = [0, 0], threading.Event()

        def watch() -> None:
            highest = 0
            while not done.is_set():
                processes = self._processes()
                resident = _each(processes, lambda process: process.memory_info().rss)
                peaks[1] = max([peaks[1], *resident])
                # Reading PSS walks every page, and slows what is being timed. So only a new peak is read.
                if sum(resident) > _NEW_PEAK * highest:
                    highest = sum(resident)
                    shared = _each(processes, lambda process: process.memory_full_info().pss)
                    peaks[0] = max(peaks[0], sum(shared))
                done.wait(_SAMPLE_SECONDS)

        watcher, began = threading.Thread(target=watch), time.perf_counter()
        watcher.start()
        try:
            yield
            took = self.took[name] = time.perf_counter() - began
        finally:
            done.set()
            watcher.join()
        # A step that ends between two samples has no peak to speak of.
        memory = [f"{peak / 1e9:.2f} GB" for peak in peaks] if took > 2 * _SAMPLE_SECONDS else []
        self.note(name, duration(took), *memory)

    def _processes(self) -> list[psutil.Process]:
        families = _each(list(self.running), lambda root: [root, *root.children(recursive=True)])
        return [process for family in families for process in family]


def _each(processes: list[psutil.Process], read: Callable[[psutil.Process], T]) -> list[T]:
    values = []
    for process in processes:
        with suppress(psutil.Error):  # processes come and go
            values.append(read(process))
    return values


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


class Home:
    """A fresh installation on SQLite, reached only as a user reaches it."""

    def __init__(self, bench: Bench, folder: Path) -> None:
        self.bench, self.folder = bench, folder
        self._log = folder / "benchmark.log"

    def command(self, *arguments: object) -> Any:
        """Returns what it printed: with `--json`, as an object."""
        with self._process(*arguments) as process:
            printed, _ = process.communicate()
        if process.returncode not in (0, _NOT_PASSED):
            raise RuntimeError(f"conceptloop {arguments[0]} failed:\n{self._log.read_text()[-2000:]}")
        return json.loads(printed) if "--json" in arguments else printed

    @contextmanager
    def server(self, command: str = "serve") -> Iterator["Client"]:
        """Yields once the first page has arrived."""
        with self._process(command, "--port", 0) as process:
            links = (re.search(r"http://\S+/sign-in/\S+", line) for line in process.stdout or ())
            link = next(filter(None, links), None)
            if link is None:
                raise RuntimeError(f"the server did not start:\n{self._log.read_text()[-2000:]}")
            with Client(link[0]) as client:
                client.get(link[0]).raise_for_status()
                yield client

    @contextmanager
    def _process(self, *arguments: object) -> Iterator[subprocess.Popen[str]]:
        # Only the device is passed on: any other setting could point at a real installation.
        others = {
            name: value for name, value in os.environ.items() if not re.match("CONCEPTLOOP_(?!DEVICE)", name)
        }
        environment = others | {"CONCEPTLOOP_HOME": str(self.folder)}
        line = [sys.executable, "-m", "conceptloop.app", *map(str, arguments)]
        with (
            self._log.open("w") as log,
            subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        ):
            self.bench.running.append(psutil.Process(process.pid))
            try:
                yield process
            finally:
                self.bench.running.pop()
                process.terminate()


class Client(httpx.Client):
    def __init__(self, address: str) -> None:
        origin = httpx.URL(address).join("/")
        super().__init__(base_url=origin, follow_redirects=True, timeout=600, trust_env=False)

    def ask(self, method: str, path: str, **options: Any) -> Any:
        response = self.request(method, path, **options)
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text[:500]}")
        return response.json()

    def upload(self, field: str, file: Path) -> dict[str, str]:
        with file.open("rb") as opened:
            return {"upload": self.ask("POST", "/api/uploads", files={field: opened})["id"]}

    def wait(self, job_id: int) -> dict[str, Any]:
        def ended() -> dict[str, Any] | None:
            time.sleep(0.05)  # with `until`'s own pause, ten looks a second
            job = self.ask("GET", f"/api/jobs/{job_id}")
            return None if job["state"] in ("queued", "running") else job

        job = until(ended, f"job {job_id}", PATIENCE)
        if job["state"] != "done":
            raise RuntimeError(f"the {job['kind']} job failed: {job['error']}")
        return job

    def wait_until_idle(self) -> None:
        while active := [
            job for job in self.ask("GET", "/api/jobs") if job["state"] in ("queued", "running")
        ]:
            self.wait(active[0]["id"])

    def wait_for_concepts(self) -> list[dict[str, Any]]:
        """The review opens before its job ends."""

        def concepts() -> list[dict[str, Any]]:
            time.sleep(0.2)
            if failed := [job["error"] for job in self.ask("GET", "/api/jobs") if job["error"]]:
                raise RuntimeError(failed[0])
            return self.ask("GET", "/api/projects/1/review")["concepts"]

        return until(concepts, "the concepts", PATIENCE)
