from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from conceptloop.app.jobs import service, workers
from conceptloop.app.jobs.records import Job, State


class JobStatus(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    project_id: int
    kind: str
    state: State
    fraction: float = Field(description="How much is done, from 0 to 1")
    message: str
    seconds_left: float | None
    place: int | None = Field(None, description="In the queue; 1 is next")
    no_worker: bool = Field(False, description="The job waits, and no worker is alive")
    error: str | None
    result: dict[str, Any] | None = Field(description="For the project's engineers only")
    can_steer: bool = Field(False, description="You may cancel and retry it")
    can_read_log: bool = False
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def status_of(db: Session, job: Job, *, engineer: bool) -> JobStatus:
    status = JobStatus.model_validate(job)
    status.place = service.place_in_queue(db, job)
    status.no_worker = job.active and not workers.living(db)
    status.can_steer, status.can_read_log = engineer or job.quick, engineer
    if not engineer:  # a result may hold numbers that a reviewer must not see yet
        status.result = None
    return status


class LogEntry(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    created_at: datetime
    text: str


class JobLog(BaseModel):
    lines: list[LogEntry]
    traceback: str | None


class WorkerStatus(BaseModel):
    id: str
    host: str
    pid: int
    device: str
    warning: str | None = Field(description="Why a GPU on its host goes unused, and what helps")
    started_at: datetime
    job_ids: list[int] = Field(description="The jobs that it runs, of those that you may see")
    busy: bool
