"""How a command waits for its job."""

import atexit
import subprocess
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from conceptloop.app.database import transaction
from conceptloop.app.errors import NotFound, Refusal
from conceptloop.app.jobs import local_worker, service, workers
from conceptloop.app.jobs.records import Job
from conceptloop.app.outages import outwait
from conceptloop.app.settings import settings
from conceptloop.app.terminal import say

_POLL_SECONDS = 0.1
_temporary: list[subprocess.Popen[bytes]] = []  # at most one


def ensure_worker() -> None:
    """Start a worker for as long as this command runs, unless one is alive.

    Call it early: the worker loads torch while the command does its own part.
    """
    log = settings().home / "worker.log"
    if _temporary:
        if _temporary[0].poll() is not None:
            last_words = log.read_text().strip().rpartition("\n")[2].removeprefix("Error: ")
            raise Refusal(f"The worker stopped. {log} ends with: {last_words}")
        return
    with transaction() as db:
        if workers.living(db):
            return
    with log.open("wb") as file:
        _temporary.append(local_worker.start(file))


@atexit.register
def stop_temporary_worker() -> None:
    while _temporary:
        local_worker.stop(_temporary.pop())


def wait(job_id: int) -> dict[str, Any]:
    """Shows progress until the job ends. Returns its result, or raises its error."""
    try:
        job = _show_progress(job_id)
    except KeyboardInterrupt:
        with transaction() as db:
            service.cancel(db, db.get_one(Job, job_id))
        say("Cancelled.")
        raise
    if job.state != "done":
        raise Refusal(job.error or "The job was cancelled.")
    return job.result or {}


def _show_progress(job_id: int) -> Job:
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, shown = bar.add_task("", total=1), None
        while (job := outwait(lambda: _look(job_id))).active:
            message = job.message or ("Starting" if job.state == "running" else "Waiting for a worker")
            bar.update(task, description=message, completed=job.fraction)
            step = (service.stage(message), int(job.fraction * 10))
            if not console.is_terminal and step != shown:
                say(f"{job.fraction:4.0%} {message}")
                shown = step
            time.sleep(_POLL_SECONDS)
    return job


def _look(job_id: int) -> Job:
    ensure_worker()
    with transaction() as db:
        job = db.get(Job, job_id)
    if job is None:
        raise NotFound("The project was deleted while its job ran.")
    return job
