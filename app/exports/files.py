"""Exports as files on the user's own disk."""

import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.exports.service import Subject
from conceptloop.app.gate.service import list_checks
from conceptloop.app.jobs.records import Job
from conceptloop.app.jobs.waiting import wait
from conceptloop.app.projects.records import Project
from conceptloop.app.runs.results import results
from conceptloop.app.runs.service import list_runs


def verdict_line(subject: Subject) -> str:
    if run := subject.run:
        return f"{run.title}: {run.verdict}. {results(subject.project, run).sentence}"
    return "This is the model that the project began with. It has not been repaired."


def newest_audit(db: Session, project: Project) -> bytes | None:
    """The report of the newest check, as long as no run has one."""
    check = next((check for check in list_checks(db, project) if check.finished), None)
    if check is None or any(run.finished for run in list_runs(db, project)):
        return None
    from conceptloop.app.gate.report import report_html  # it brings the web framework with it

    return report_html(db, check).encode()


def made_by(job: Job) -> Iterator[bytes]:
    return storage.stream((job.result or wait(job.id))["key"])


def write(path: Path, chunks: Iterable[bytes]) -> None:
    """A file that is there already is replaced only by a complete one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def unpack(folder: Path, chunks: Iterable[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(chunks)
        with zipfile.ZipFile(file) as archive:
            archive.extractall(folder)
