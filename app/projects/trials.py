"""Try an image: what the teacher and the student make of a photo that is not in the project."""

import uuid

from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.errors import NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.schemas import Region, Trial
from conceptloop.app.runs.service import best_run
from conceptloop.images.decode import check_header
from conceptloop.images.kinds import Unreadable
from conceptloop.images.patients import conceal_one

LARGEST_PHOTO = 200 * 10**6  # bytes


def trial_key(project: Project, folder: str, name: str) -> str:
    return f"{project.prefix}trials/{folder}/{name}"


def start_trial(db: Session, project: Project, file: str, photo: bytes) -> Job:
    teacher = project.teacher
    file, photo = conceal_one(file, photo)
    try:
        check_header(photo, max_pixels=limits().pixels)
    except Unreadable as reason:
        raise Refusal(f"“{file}” {reason}.") from None
    folder = uuid.uuid4().hex
    storage.put(trial_key(project, folder, "photo"), photo)
    run = best_run(db, project)
    return jobs.enqueue(
        db, "try_image", teacher.project_id, quick=True, folder=folder, file=file, run_id=run and run.id
    )


def find_trial(db: Session, project: Project, trial_id: int) -> Job:
    job = db.get(Job, trial_id)
    if job is None or (job.project_id, job.kind) != (project.id, "try_image"):
        raise NotFound("No such image was tried in this project.")
    return job


def describe_trial(job: Job) -> Trial:
    trial = Trial(id=job.id, state=job.state, file=job.arguments["file"])
    if job.result is None:
        return trial
    files = f"/api/projects/{job.project_id}/trials/{job.id}/files"
    return Trial(
        **trial.model_dump(include={"id", "state", "file"}),
        predictions=job.result["predictions"],
        regions=[
            Region(**region, mask=f"{files}/{region['concept_id']}.png") for region in job.result["regions"]
        ],
        picture=f"{files}/picture.png",
        original=f"{files}/original.jpg",
    )


def trial_file(project: Project, job: Job, name: str) -> bytes:
    masks = [f"{region['concept_id']}.png" for region in job.result["regions"]] if job.result else []
    if job.result is None or name not in ("picture.png", "original.jpg", *masks):
        raise NotFound("This trial has no such picture.")
    return storage.get(trial_key(project, job.result["folder"], name))
