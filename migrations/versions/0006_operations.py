"""Version 0.2: operations"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade():
    op.add_column("workers", sa.Column("warning", sa.Text()))
