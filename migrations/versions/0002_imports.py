"""Version 0.2: imports"""

revision = "0002"
down_revision = "0001"


def upgrade():
    pass
