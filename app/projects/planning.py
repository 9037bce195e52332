"""From an order's files to its plan, and back to the files with the user's answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import delete
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects import service
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.records import Import, Project
from conceptloop.app.projects.requests import Choices, Order, Pause, Source
from conceptloop.app.settings import settings
from conceptloop.images.entries import Listing
from conceptloop.images.kinds import TABLE_SUFFIXES
from conceptloop.images.plan import Plan, make_plan
from conceptloop.images.questions import Reading
from conceptloop.images.sources import File, open_path

OpenUpload = Callable[[Source], AbstractContextManager[list[File]]]


@contextmanager
def read_files(
    order: Order, project: Project | None = None, open_upload: OpenUpload | None = None
) -> Iterator[tuple[Plan, Listing]]:
    """The listing's files can be read until the block ends. A dry run of `create` has no project."""
    reading = order.reading
    known: Sequence[str] = order.choices.classes or ()
    if project and project.ready:
        spec = project.teacher.spec
        known = spec.output_names or project.classes
        reading = replace(reading, target=None if spec.target is None else spec.output_names[spec.target])
    scratch = settings().home if settings().home.is_dir() else None  # /tmp is often memory
    with ExitStack() as stack:

        def files_of(source: Source) -> list[File]:
            if source.path:
                return stack.enter_context(open_path(Path(source.path), limits(), scratch=scratch))
            assert open_upload  # a command has only paths
            return stack.enter_context(open_upload(source))

        files, tables = files_of(order.images), []
        if order.table:
            tables = [_table_at(Path(order.table.path))] if order.table.path else files_of(order.table)
            brought = {table.path for table in tables}
            files = [*(file for file in files if file.path not in brought), *tables]
        elif order.images.path and Path(order.images.path).is_file():  # perhaps a table, beside its images
            tables = [file for file in files if file.path == Path(order.images.path).name]
        if tables and not reading.labels:
            reading = replace(reading, labels=",".join(table.path for table in tables))
        yield make_plan(
            files,
            reading,
            known,
            label=order.label,
            challenge=order.challenge,
            key=project.pseudonym_key if project else None,
            most_classes=limits().classes,
        )


def read_again(
    db: Session,
    user: User,
    project: Project,
    import_id: int,
    reading: Reading,
    table: Source | None,
    pause: Pause,
    label: str | None = None,
) -> Import:
    """Replaces an import that waits at its plan, or has failed, with one that reads the same files anew."""
    last = _unfinished(db, project, import_id)
    if not (last.order.images.path or last.order.images.upload):
        raise Conflict("These images are in the project already, with their classes.")
    service.check_host_access(user, None, table)
    service.claim(db, user, project, table)
    if table:  # it is brought to give the labels
        reading = replace(reading, labels=None)
    order = replace(last.order, reading=reading, table=table or last.order.table, pause=pause)
    if label and last.kind == "more":
        service.check_class(project, label)
        order = replace(order, label=label)
    return _replace(db, project, last, order)


def settle_ties(db: Session, user: User, project: Project, import_id: int, answers: Choices) -> Import:
    """Goes on with an import whose weights left a choice open."""
    last = _unfinished(db, project, import_id)
    service.check_host_access(user, answers.arch)
    return _replace(
        db, project, last, replace(last.order, choices=answers.over(last.order.choices), pause="never")
    )


def _unfinished(db: Session, project: Project, import_id: int) -> Import:
    lock(db, project)
    if db.get(Import, import_id):  # one that a newer plan has replaced is gone
        service.find_import(db, project, import_id)
    last = service.imports_of(db, project)[0]
    if last.id != import_id or last.report or last.job.active:
        raise Conflict(
            "This import has been changed or started meanwhile. Reload the page to see where it stands."
        )
    return last


def _replace(db: Session, project: Project, last: Import, order: Order) -> Import:
    db.execute(delete(Job).where(Job.id == last.job_id))
    return service.begin(db, project, last.kind, order)


def _table_at(path: Path) -> File:
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        raise Refusal(f"There is no table at {path}. Give a file that ends in {', '.join(TABLE_SUFFIXES)}.")
    return File(path.name, path.stat().st_size, path.read_bytes)
