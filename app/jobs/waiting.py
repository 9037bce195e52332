"""How a command waits for its job."""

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


def ensure_worker() -> None:
    """Start a worker for as long as this command runs, unless one is alive."""
    if local_worker.temporary:
        if local_worker.temporary[0].poll() is not None:
            log = local_worker.temporary_log(settings().home)
            last_words = log.read_text().strip().rpartition("\n")[2].removeprefix("Error: ")
            raise Refusal(f"The worker stopped. {log} ends with: {last_words}")
        return
    with transaction() as db:
        if workers.living(db):
            return
    local_worker.start_temporary(settings().home)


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
