"""Write the next revision from the changes to the records: `make migration NAME="Add notes"`."""

import sys

from alembic import command
from sqlalchemy import create_engine

from conceptloop.app.migrate import alembic_config, revisions

with create_engine("sqlite://").connect() as connection:
    config = alembic_config(connection)
    command.upgrade(config, "head")
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{len(revisions()) + 1:04}")
