"""Draws the demo's parts, and hands them to the import like anybody's images."""

from pathlib import Path

from sqlalchemy import select

from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.errors import Conflict
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.requests import Choices, Source
from conceptloop.app.projects.service import create_project
from conceptloop.app.settings import settings
from conceptloop.app.terminal import say
from conceptloop.synthetic import CLASSES, write_benches, write_parts

NAME = "demo"
BACKGROUND = "demo-background"  # the second project
PARTS = 800  # a fifth is held out, which gives the check 80 of each class
PHOTO = 192  # pixels; more than the model sees, as with real photos
MODEL = Choices(arch="timm:test_resnet", size=(80, 80))  # a ResNet that a laptop trains in seconds
MARKED = (0.97, 0.0)  # of the defective parts, and of the good ones
EPOCHS = 3  # enough to learn the mark; with more, the model would find the pinholes too
# Of the second project, the parts in each split, and how many of each class lie on the other one's bench.
# Edits alone cannot clear a model of relying on the background: the check needs real counter-examples.
BENCHES = {"train": (480, 0), "val": (80, 0), "test": (200, 40)}
BENCH_MODEL = Choices(arch=MODEL.arch, size=(96, 96))  # the parts are smaller in these photos


def ensure_demo(name: str = NAME) -> int:
    """The id of a demo project. A second start goes on where the first left off."""
    with transaction() as db:
        project = db.scalar(select(Project).where(Project.name == name))
    if project and project.ready and tuple(project.classes) != CLASSES:
        raise Conflict(f"A project of yours is called “{name}”. Rename it, or set another CONCEPTLOOP_HOME.")
    if project:
        return project.id
    say("Drawing the parts")
    folder = settings().home / f"{name}-parts"
    model = _draw(name, folder)
    with transaction() as db:
        images = Source(path=str(folder))
        return create_project(
            db, local_user(db), name, images, model, start="scratch", epochs=EPOCHS
        ).project_id


def _draw(name: str, folder: Path) -> Choices:
    if name == NAME:
        write_parts(folder, PARTS, size=PHOTO, marked=MARKED)
        return MODEL
    for seed, (split, (count, swapped)) in enumerate(BENCHES.items()):
        write_benches(folder / split, count, size=PHOTO, seed=seed, swapped=swapped)
    return BENCH_MODEL
