from fastapi import APIRouter, Request

from conceptloop.app.accounts.access import Engineer
from conceptloop.app.jobs import overview, service
from conceptloop.app.jobs.access import EngineerJob, MemberJob, SteerableJob
from conceptloop.app.jobs.schemas import JobLog, JobStatus, LogEntry, WorkerStatus, status_of
from conceptloop.app.web import Db

router = APIRouter(prefix="/api", tags=["Jobs"])


@router.get("/jobs")
def list_jobs(db: Db, user: Engineer) -> list[JobStatus]:
    """Up to 100 jobs under way, then the 100 newest that have ended."""
    return [status_of(db, job, engineer=True) for job in overview.jobs_for(db, user)]


@router.get("/jobs/{job_id}")
def get_job(request: Request, db: Db, job: MemberJob) -> JobStatus:
    return status_of(db, job, engineer=request.state.engineer)


@router.get("/jobs/{job_id}/log")
def get_job_log(db: Db, job: EngineerJob) -> JobLog:
    lines = [LogEntry.model_validate(line) for line in service.log_of(db, job)]
    return JobLog(lines=lines, traceback=job.detail)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(request: Request, db: Db, job: SteerableJob) -> JobStatus:
    service.cancel(db, job)
    return status_of(db, job, engineer=request.state.engineer)


@router.post("/jobs/{job_id}/retry")
def retry_job(request: Request, db: Db, job: SteerableJob) -> JobStatus:
    """Go on with a failed or cancelled job from its last checkpoint."""
    service.retry(db, job)
    return status_of(db, job, engineer=request.state.engineer)


@router.get("/workers")
def list_workers(db: Db, user: Engineer) -> list[WorkerStatus]:
    return overview.workers_with(db, overview.jobs_for(db, user))
