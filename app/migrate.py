"""Bring a database up to this version, with one process at a time doing so."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, inspect, text

from conceptloop.app.errors import Refusal
from conceptloop.app.layout import MIGRATIONS
from conceptloop.app.settings import settings

if TYPE_CHECKING:
    from alembic.config import Config

_POSTGRES_LOCK = 0x636F6E63  # any number that every Conceptloop process agrees on


def revisions() -> list[str]:
    """Oldest first. Read from the file names, because importing Alembic would slow every start."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(engine: Engine, *, with_queue: bool = True) -> None:
    """The records in a backup go without the job queue's tables."""
    with engine.connect() as connection:
        found = _revision(connection)
    if found == revisions()[-1]:
        return
    if found and found not in revisions():
        raise Refusal("This database was written by a newer Conceptloop. Upgrade to open it.")

    from alembic import command

    with _lock(engine), engine.connect() as connection:
        sqlite = engine.dialect.name == "sqlite"
        if with_queue:
            from conceptloop.app.jobs import queue

            if sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            queue.migrate(engine)
        if sqlite:
            # With foreign keys on, altering a table (copy, drop, rename) deletes its children.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # or each statement would commit by itself
        command.upgrade(alembic_config(connection), "head")
        connection.commit()
        connection.invalidate()  # keeps the connection without foreign keys out of the pool


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


@contextmanager
def _lock(engine: Engine) -> Iterator[None]:
    if engine.dialect.name == "sqlite":
        from filelock import FileLock

        with FileLock(settings().home / "migrate.lock"):
            yield
        return
    # No open transaction may wait here: it would block the CREATE INDEX CONCURRENTLY of the holder.
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while not connection.scalar(text(f"SELECT pg_try_advisory_lock({_POSTGRES_LOCK})")):
            time.sleep(0.1)
        try:
            yield
        finally:
            connection.invalidate()  # closing the connection releases the lock
