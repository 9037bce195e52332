"""Backup and restore: one zip file that fits either database and either storage.

It holds `records.db`, a SQLite copy of the records, and `files/<key>` for every stored file. Because the
copy is a real database, a later version brings it up to date with the ordinary migrations. `deleted.txt`
names the files that were deleted while the backup ran, which a restore leaves out.
"""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, Engine, Table, column, create_engine, exc, func, select, table, update
from sqlalchemy.sql import TableClause

from conceptloop.app import storage
from conceptloop.app.database import Json, all_tables, engine, transaction
from conceptloop.app.errors import Conflict, Refusal
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.app.migrate import migrate
from conceptloop.app.settings import settings

_RECORDS, _FILES, _DELETED = "records.db", "files/", "deleted.txt"
_PASSES = 10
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
    with tempfile.TemporaryDirectory(prefix=f"{target.name}-unfinished-", dir=target.parent) as scratch:
        records, partial = Path(scratch, _RECORDS), Path(scratch, "backup.zip")
        partial.touch(mode=0o600)  # it holds password hashes, and everyone's images
        with zipfile.ZipFile(partial, "w") as archive:
            counts = _pack(archive, records)
        storage.flush(partial)
        partial.replace(target)
    storage.flush(target.parent)
    return counts


def _pack(archive: zipfile.ZipFile, records: Path) -> Counts:
    """Records first: a file is stored before any record refers to it, so only a deletion can take one away.

    A pass that a deletion overlaps is done again. The next is short, since it packs only what is new.
    """
    packed: set[str] = set()
    for _ in range(_PASSES):
        records.unlink(missing_ok=True)
        with storage.watching_deletions() as disturbed, suppress(storage.Missing):
            with _snapshot() as source, _opened(records) as copy, copy.begin() as destination:
                record_count = _copy(source, destination)
            keys = set(filter(storage.is_lasting, storage.keys("")))
            for key in sorted(keys - packed):
                chunks = storage.stream(key)
                with archive.open(_FILES + key, "w", force_zip64=True) as file:
                    file.writelines(chunks)
                packed.add(key)
            if not disturbed():
                archive.write(records, _RECORDS, zipfile.ZIP_DEFLATED)
                archive.writestr(_DELETED, "\n".join(sorted(packed - keys)), zipfile.ZIP_DEFLATED)
                return Counts(record_count, len(keys))
    raise Conflict(
        f"No backup was written, because files were deleted during each of {_PASSES} tries. "
        "Try again when fewer projects are being imported or deleted."
    )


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
    if odd := next((name for name in files if not storage.is_key(name)), None):
        raise zipfile.BadZipFile(f"it has a file named {odd}")
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} does not match its checksum")
    if _DELETED in archive.namelist():
        deleted = set(archive.read(_DELETED).decode().splitlines())
        files = [name for name in files if name.removeprefix(_FILES) not in deleted]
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
            db.execute(update(Job).values(checkpoint_key=None))  # a backup holds no checkpoints
            for job in db.scalars(select(Job).where(Job.state.in_(["queued", "running"]))).all():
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
        ids = [plain.c[key.name] for key in records.primary_key]
        in_order = select(plain).order_by(*ids)  # parents first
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
