"""Version 0.2: runs"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade():
    # A run keeps the number under which links, reports and scripts know it.
    op.add_column("runs", sa.Column("number", sa.Integer()))
    op.execute("UPDATE runs SET number = id")
    with op.batch_alter_table("runs", table_kwargs={"sqlite_autoincrement": True}) as runs:
        runs.alter_column("number", nullable=False)
        runs.alter_column("origin_id", new_column_name="origin")
        runs.create_index("ix_runs_number", ["project_id", "number"], unique=True)
