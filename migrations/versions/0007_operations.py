"""Version 0.2: operations"""

revision = "0007"
down_revision = "0006"


def upgrade():
    pass
