"""Who may see and steer a job."""

from typing import Annotated

from fastapi import Depends, Request

from conceptloop.app.accounts import service as accounts
from conceptloop.app.accounts.access import CurrentUser
from conceptloop.app.errors import Forbidden, NotFound
from conceptloop.app.jobs.records import Job
from conceptloop.app.web import Db


def _member_job(job_id: int, request: Request, db: Db, user: CurrentUser) -> Job:
    job = db.get(Job, job_id)
    role = job and accounts.role_in(db, user, job.project_id)
    if job is None or role is None:
        raise NotFound("There is no such job.")
    request.state.engineer = role == "engineer"
    return job


MemberJob = Annotated[Job, Depends(_member_job)]


def _engineer_job(request: Request, job: MemberJob) -> Job:
    if not request.state.engineer:
        raise Forbidden("Only the project's engineers can do this.")
    return job


def _steerable_job(request: Request, job: MemberJob) -> Job:
    """Reviewers start quick jobs themselves, so they may also stop and retry those."""
    return job if job.quick else _engineer_job(request, job)


EngineerJob = Annotated[Job, Depends(_engineer_job)]
SteerableJob = Annotated[Job, Depends(_steerable_job)]
