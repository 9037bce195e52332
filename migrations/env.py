"""Alembic's entry point. app/migrate.py passes in the connection and commits."""

from alembic import context
from sqlalchemy import TypeDecorator

from conceptloop.app.database import all_tables


def render_item(kind, item, _):
    """Write our column types as the plain types beneath them, so that a revision never imports the app."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl!r}"
    return False


def include_name(name, kind, _):
    """The job queue keeps its own tables in the same database."""
    return kind != "table" or name in all_tables().tables


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=all_tables(),
    render_as_batch=True,
    render_item=render_item,
    include_name=include_name,
)
context.run_migrations()
