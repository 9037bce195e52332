"""Version 0.2: pointing"""

revision = "0005"
down_revision = "0004"


def upgrade():
    pass
