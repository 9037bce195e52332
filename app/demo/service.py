"""Draws the demo's parts, and hands them to the import like anybody's images."""

from sqlalchemy import select

from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.errors import Conflict
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.requests import Choices, Source
from conceptloop.app.projects.service import create_project
from conceptloop.app.settings import settings
from conceptloop.app.terminal import say
from conceptloop.synthetic import CLASSES, write_parts

NAME = "demo"
PARTS = 800  # a fifth is held out, which gives the check 80 of each class
PHOTO = 192  # pixels; more than the model sees, as with real photos
MODEL = Choices(arch="timm:test_resnet", size=(80, 80))  # a ResNet that a laptop trains in seconds
MARKED = (0.97, 0.0)  # of the defective parts, and of the good ones
EPOCHS = 3  # enough to learn the mark; with more, the model would find the pinholes too


def ensure_demo() -> int:
    """The id of the demo project. A second start goes on where the first left off."""
    with transaction() as db:
        project = db.scalar(select(Project).where(Project.name == NAME))
    if project and project.ready and tuple(project.classes) != CLASSES:
        raise Conflict(f"A project of yours is called “{NAME}”. Rename it, or set another CONCEPTLOOP_HOME.")
    if project:
        return project.id
    say(f"Drawing {PARTS} parts")
    folder = settings().home / "demo-parts"
    write_parts(folder, PARTS, size=PHOTO, marked=MARKED)
    with transaction() as db:
        images = Source(path=str(folder))
        return create_project(
            db, local_user(db), NAME, images, MODEL, start="scratch", epochs=EPOCHS
        ).project_id
