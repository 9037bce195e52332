"""Backup and restore: one zip file that fits either database and either storage.

It holds `records.db`, a SQLite copy of the records, and `files/<key>` for every stored file. Because the
copy is a real database, a later version brings it up to date with the ordinary migrations.
"""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, Engine, Table, column, create_engine, exc, func, select, table
from sqlalchemy.sql import TableClause

from conceptloop.app import storage
from conceptloop.app.database import Json, all_tables, engine, transaction
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.app.migrate import migrate
from conceptloop.app.settings import settings

_RECORDS, _FILES = "records.db", "files/"
_LEFT_OUT = {"workers", "sign_in_attempts"}  # they describe the moment, not the data


@dataclass(frozen=True)
class Counts:
    records: int
    files: int


def backup(target: Path) -> Counts:
    if target.exists():
        raise Refusal(f"{target} exists. Choose another name, or remove it first.")
    if not target.parent.is_dir():
        raise Refusal(f"There is no folder {target.parent}.")
    storage.check()
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        records, partial = Path(scratch, _RECORDS), Path(scratch, "backup.zip")
        # Records first: a file is stored before any record refers to it, so none can be missing.
        with _snapshot() as source, _opened(records) as copy, copy.begin() as destination:
            record_count = _copy(source, destination)
        partial.touch(mode=0o600)  # it holds password hashes, and everyone's images
        with zipfile.ZipFile(partial, "w") as archive:
            archive.write(records, _RECORDS, zipfile.ZIP_DEFLATED)
            file_count = _pack_files(archive)
        partial.replace(target)
    return Counts(record_count, file_count)


def restore(source: Path) -> Counts:
    try:
        with zipfile.ZipFile(source) as archive:
            if _RECORDS not in archive.namelist():
                raise zipfile.BadZipFile(f"it has no {_RECORDS}")
            return _restore(archive)
    except zipfile.BadZipFile as error:
        raise Refusal(f"{source} is damaged, or is not a Conceptloop backup: {error}.") from error


def _restore(archive: zipfile.ZipFile) -> Counts:
    with transaction() as db:
        _check_empty(db.connection())
    files = [name for name in archive.namelist() if name.startswith(_FILES) and not name.endswith("/")]
    if odd := next((name for name in files if {"", ".", ".."} & set(name.split("/"))), None):
        raise zipfile.BadZipFile(f"it has a file named {odd}")
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} does not match its checksum")
    with (
        tempfile.TemporaryDirectory(dir=settings().home) as scratch,
        _opened(Path(archive.extract(_RECORDS, scratch))) as copy,
    ):
        # Files first, and the records in one transaction: a restore that is cut off can simply be run again.
        for name in files:
            with archive.open(name) as file:
                storage.put(name.removeprefix(_FILES), file)
        with copy.connect() as source, transaction() as db:
            for records in reversed(_tables()):  # the first administrator, whom any start creates
                db.execute(records.delete())
            record_count = _copy(source, db.connection())
            _continue_ids(db.connection())
            for job in db.scalars(select(Job).where(Job.state.in_(["queued", "running"]))).all():
                job.checkpoint_key = None  # the job may have replaced it while the backup ran
                service.queue_attempt(db, job, "Queued again after a restore")
    return Counts(record_count, len(files))


def _tables() -> list[Table]:
    return [records for records in all_tables().sorted_tables if records.name not in _LEFT_OUT]


def _check_empty(connection: Connection) -> None:
    projects, users = (
        connection.execute(select(func.count()).select_from(table(name))).scalar_one()
        for name in ("projects", "users")
    )
    if projects or users > 1:
        raise Conflict(
            "This installation already has projects or people, and a restore never overwrites them. "
            "Point CONCEPTLOOP_HOME, or CONCEPTLOOP_DATABASE_URL, at an empty one."
        )


@contextmanager
def _snapshot() -> Iterator[Connection]:
    """All tables as they were at one moment, without stopping anyone from writing."""
    with engine().connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN DEFERRED")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


@contextmanager
def _opened(path: Path) -> Iterator[Engine]:
    copy = create_engine(f"sqlite:///{path}")
    try:
        try:
            migrate(copy, with_queue=False)
        except exc.DatabaseError as error:
            raise Refusal(f"The backup's records cannot be opened: {error.orig}.") from error
        yield copy
    finally:
        copy.dispose()


def _plain(records: Table) -> TableClause:
    """JSON is copied as the text that it is."""
    columns = (column(c.name, None if isinstance(c.type, Json) else c.type) for c in records.columns)
    return table(records.name, *columns)


def _copy(source: Connection, destination: Connection) -> int:
    count = 0
    for records in _tables():
        plain = _plain(records)
        in_order = select(plain).order_by(
            *(plain.c[key.name] for key in records.primary_key)
        )  # parents first
        for rows in source.execute(in_order.execution_options(yield_per=2000)).mappings().partitions():
            destination.execute(plain.insert(), [dict(row) for row in rows])
            count += len(rows)
    return count


def _continue_ids(connection: Connection) -> None:
    """Postgres does not notice ids that were given explicitly."""
    if connection.dialect.name != "postgresql":
        return
    for records in _tables():
        if (key := records.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(records.name, key.name)
            connection.execute(select(func.setval(sequence, func.max(key))))


def _pack_files(archive: zipfile.ZipFile) -> int:
    count = 0
    for key in storage.keys(""):
        if "/checkpoints/" in key:  # they come and go while jobs run
            continue
        with archive.open(_FILES + key, "w", force_zip64=True) as file:
            file.writelines(storage.stream(key))
        count += 1
    return count
