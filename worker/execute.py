"""Run one attempt at a job in this process, and record how it ended."""

import importlib
import logging
import traceback

from conceptloop.app.database import transaction
from conceptloop.app.errors import Unavailable, explain
from conceptloop.app.jobs.records import Job
from conceptloop.app.logs import redact
from conceptloop.app.projects.records import Project
from conceptloop.runtime.backoff import within_memory
from conceptloop.runtime.device_errors import is_device_error, is_out_of_memory
from conceptloop.worker import attempts
from conceptloop.worker.context import JobContext, Superseded

log = logging.getLogger(__name__)


def execute(job_id: int, attempt: int, device: str) -> None:
    try:
        _run(job_id, attempt, device)
    except Superseded:
        log.info("job superseded", extra={"job": job_id, "attempt": attempt})
    except Exception as error:
        _record(job_id, attempt, error)


def _run(job_id: int, attempt: int, device: str) -> None:
    with transaction() as db:
        job = db.get(Job, job_id)
        if job is None or job.attempt != attempt:
            raise Superseded
        context = JobContext(job, db.get_one(Project, job.project_id), device)
    module = importlib.import_module(f"conceptloop.worker.jobs.{job.kind}")
    within_memory(lambda: module.run(context, **job.arguments))  # any job can be cut off and run again
    if not context.finished:
        with context.finish():
            pass


def _record(job_id: int, attempt: int, error: Exception) -> None:
    refusal = explain(error)
    detail = redact("".join(traceback.format_exception(error))).replace("\0", "")
    if isinstance(refusal, Unavailable):
        log.warning("job interrupted", extra={"job": job_id, "cause": str(error.__cause__ or error)})
        attempts.set_back(job_id, attempt, str(refusal), pause=True)
    elif refusal:
        attempts.fail(job_id, attempt, str(refusal), detail)
    elif is_out_of_memory(error):
        message = "The worker ran out of memory. Close other programs, or use a worker with more memory."
        attempts.fail(job_id, attempt, message, detail)
    elif is_device_error(error):
        said = str(error).strip().partition("\n")[0]
        message = f"The worker's GPU failed. Try again, or on another worker. PyTorch says: {said}"
        attempts.fail(job_id, attempt, message, detail)
    else:
        log.error("job failed", exc_info=error, extra={"job": job_id})
        message = f"The job hit an unexpected error ({type(error).__name__}). Its log has the details."
        attempts.fail(job_id, attempt, message, detail)
