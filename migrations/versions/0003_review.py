"""Version 0.2: review"""

revision = "0003"
down_revision = "0002"


def upgrade():
    pass
