"""Version 0.2: imports"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade():
    op.add_column("images", sa.Column("columns", sa.Text(), server_default="{}", nullable=False))
    op.add_column("images", sa.Column("outputs", sa.Text(), nullable=True))
    op.add_column("images", sa.Column("lookalike", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("images", sa.Column("ended_by", sa.Integer(), nullable=True))
    op.add_column("projects", sa.Column("score", sa.Text(), nullable=True))
    op.add_column("imports", sa.Column("plan", sa.Text(), nullable=True))
    op.add_column("imports", sa.Column("previews", sa.Text(), nullable=True))
    op.add_column("imports", sa.Column("undone", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("projects", sa.Column("first_prefix", sa.Text(), nullable=True))
    op.add_column("imports", sa.Column("ties", sa.Text(), nullable=True))
    op.create_index("ix_images_split", "images", ["project_id", "split", "label", "lookalike", "ended_by"])
