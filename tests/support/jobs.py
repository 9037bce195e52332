"""Bare projects and jobs, for tests of the machinery rather than of any one job."""

import uuid

from benchmarks.services import until
from conceptloop.app.database import transaction
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project


def bare_project(name=None):
    with transaction() as db:
        db.add(project := Project(name=name or uuid.uuid4().hex))
    return project


def enqueue(kind="probe", *, project=None, **arguments):
    project = project or bare_project()
    with transaction() as db:
        return service.enqueue(db, kind, project.id, **arguments).id


def job_record(job_id):
    with transaction() as db:
        return db.get(Job, job_id)


def job_log(job_id):
    with transaction() as db:
        return [line.text for line in service.log_of(db, db.get(Job, job_id))]


def ended(job_id):
    until(lambda: not job_record(job_id).active, f"job {job_id} to end")
    return job_record(job_id)
