"""Version 0.2: runs"""

revision = "0004"
down_revision = "0003"


def upgrade():
    pass
