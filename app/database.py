"""The connection to SQLite or Postgres, and what all records share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any, ClassVar

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import DateTime, Dialect, Engine, MetaData, Text, TypeDecorator, create_engine, event, update
from sqlalchemy.orm import DeclarativeBase, Session

from conceptloop.app.errors import Refusal
from conceptloop.app.layout import feature_modules
from conceptloop.app.migrate import migrate
from conceptloop.app.settings import settings


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite stores no zone, so it is put back on reading."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Json(TypeDecorator[Any]):
    """A value of `shape` (a dataclass, `list[str]`, ...) kept as JSON. To change it, assign a new value."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        # By default NaN is written as null, and the row could never be read again.
        return TypeAdapter(self.shape | None, config=ConfigDict(ser_json_inf_nan="constants"))

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={  # a migration can only alter a constraint that has a name
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {datetime: Moment, str: Text}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Browsers cache pictures by id for good, so SQLite must never hand out an id twice.
        cls.metadata.tables[cls.__tablename__].dialect_kwargs["sqlite_autoincrement"] = True


def all_tables() -> MetaData:
    feature_modules("records")
    return Base.metadata


def database_url() -> str:
    return settings().database_url or f"sqlite:///{settings().sqlite_file}"


@cache
def engine() -> Engine:
    """The process's engine. The first call brings the database up to date."""
    try:
        settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"CONCEPTLOOP_HOME cannot be used: {error}.") from error
    all_tables()
    if settings().database_url:
        # Without these, a host that vanishes blocks its clients for as long as TCP cares to wait.
        patience = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
        made = create_engine(
            database_url(), pool_pre_ping=True, max_overflow=20, hide_parameters=True, connect_args=patience
        )
    else:
        made = create_engine(database_url(), pool_size=20, max_overflow=-1, hide_parameters=True)
        event.listen(made, "connect", _configure_sqlite)
    migrate(made)
    return made


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Reads take no lock, and the first write waits for the only one: Postgres's "read committed", in effect.
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA busy_timeout = 30000")
    connection.execute("PRAGMA foreign_keys = ON")


@contextmanager
def transaction() -> Iterator[Session]:
    """Commit at the end, unless an exception passes. Loaded records stay readable afterwards."""
    with Session(engine(), expire_on_commit=False) as db:
        yield db
        db.commit()


def lock(db: Session, record: Any) -> None:
    """Hold `record` until the transaction ends, so that "check, then write" is safe from a double click."""
    kind = type(record)
    # SQLite has no SELECT FOR UPDATE. A write that changes nothing locks on both databases.
    db.execute(update(kind).where(kind.id == record.id).values(id=kind.id))
    db.refresh(record)
