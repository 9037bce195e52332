"""Version 0.2: conditions"""

revision = "0006"
down_revision = "0005"


def upgrade():
    pass
