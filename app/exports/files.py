"""Exports as files on the user's own disk."""

import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from conceptloop.app import storage
from conceptloop.app.exports import tables
from conceptloop.app.jobs.records import Job
from conceptloop.app.jobs.waiting import wait
from conceptloop.app.projects.records import Project
from conceptloop.app.runs.records import Run
from conceptloop.app.runs.results import results


def verdict_line(project: Project, run: Run) -> str:
    return f"Run {run.id}: {run.verdict}. {results(project, run).sentence}"


def table(path: Path, shape: type[BaseModel], rows: Sequence[BaseModel]) -> bytes:
    return (tables.as_json if path.suffix.lower() == ".json" else tables.as_csv)(shape, rows)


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
