from fastapi import APIRouter, Request, Response

from conceptloop.app.accounts import service as accounts
from conceptloop.app.accounts.access import Engineer
from conceptloop.app.jobs import overview, service
from conceptloop.app.jobs.access import EngineerJob
from conceptloop.app.projects.records import Project
from conceptloop.app.runs.links import job_links
from conceptloop.app.web import Db, render

router = APIRouter()


@router.get("/workers")
def workers(request: Request, db: Db, user: Engineer) -> Response:
    jobs = overview.jobs_for(db, user)
    return render(
        request,
        "jobs/workers.html",
        jobs=jobs,
        links=job_links(db, jobs),
        workers=overview.workers_with(db, jobs),
        places={job.id: service.place_in_queue(db, job) for job in jobs},
        project_names={project.id: project.name for project in accounts.projects_of(db, user)},
    )


@router.get("/jobs/{job_id}")
def job_log(request: Request, db: Db, job: EngineerJob) -> Response:
    project = db.get_one(Project, job.project_id)
    lines, link = service.log_of(db, job), job_links(db, [job]).get(job.id)
    return render(request, "jobs/job.html", job=job, link=link, lines=lines, project_name=project.name)
