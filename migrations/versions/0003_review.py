"""Version 0.2: answers that outlast a split, a merge and a return to an earlier round"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade():
    op.add_column(
        "extractions", sa.Column("general", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("extractions", sa.Column("turn", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("mask_sets", sa.Column("overruled", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("mask_sets", sa.Column("undone_after", sa.Integer(), nullable=True))
    op.add_column("ratings", sa.Column("stamps", sa.Text(), nullable=True))
