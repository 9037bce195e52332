"""A user's files, made by ordinary torchvision code, and a project imported from them."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torchvision import transforms
from torchvision.datasets import ImageFolder

from conceptloop.app import storage
from conceptloop.app.accounts.service import local_user
from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.requests import Choices, Source
from conceptloop.app.projects.service import create_project
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD
from conceptloop.synthetic import write_parts
from conceptloop.worker.loading import project_images
from tests.support.clients import run_jobs
from tests.support.user import tiny

SIZE = 32
TINY = f"{tiny.__file__}:build"


@dataclass(frozen=True)
class UserFiles:
    images: Path  # class folders: 80 parts, with the red mark on every defective one
    weights: Path  # of a network that has learnt the mark
    arch: str = TINY
    size: int = SIZE

    @property
    def options(self):
        """For `conceptloop create NAME`."""
        return "--images", self.images, "--weights", self.weights, "--arch", self.arch, "--size", self.size


def users_batch(folder, *, size=SIZE, mean=IMAGENET_MEAN, std=IMAGENET_STD):
    """Every image of `folder` and its label, as the user's own code prepares them."""
    steps = [transforms.Resize((size, size)), transforms.ToTensor(), transforms.Normalize(mean, std)]
    grey = [transforms.Grayscale()] if len(mean) == 1 else []
    pictures, labels = zip(*ImageFolder(folder, transforms.Compose(grey + steps)), strict=True)
    return torch.stack(pictures), torch.tensor(labels)


def fit(network, pictures, labels, *, steps=60):
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for step in range(steps):
        rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(step))[:16]
        logits = network.train()(pictures[rows])
        logits = torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels[rows]).backward()
        optimizer.step()
    return network.eval()


def import_project(files, name="parts", *, extract=False, **choices):
    """Runs the import, and with `extract` the extraction too. Returns the project."""
    settings = Choices(**{"arch": files.arch, "size": (files.size, files.size)} | choices)
    with transaction() as db:
        images = Source(path=str(files.images))
        started = create_project(
            db, local_user(db), name, images, settings, weights=files.weights, extract=extract
        )
    run_jobs()
    return reload(started.project_id)


def reload(project_id):
    with transaction() as db:
        return db.get(Project, project_id)


def images_of(project_id=1):
    with transaction() as db:
        return project_images(db, project_id)


def stored_keys():
    return {*storage.keys("projects"), *storage.keys("uploads")}


@pytest.fixture(scope="session")
def user_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    write_parts(folder / "parts", 80, size=48, marked=(1.0, 0.0))
    torch.manual_seed(0)
    torch.save(fit(tiny.build(), *users_batch(folder / "parts")).state_dict(), folder / "weights.pt")
    return UserFiles(folder / "parts", folder / "weights.pt")


@pytest.fixture(scope="session")
def imported_home(homes, user_files):
    with homes.new() as home:
        import_project(user_files)
    return home


@pytest.fixture
def imported(homes, imported_home):
    """The project "parts", with id 1 and no concepts yet, in a home of its own. Use it instead of `home`."""
    with homes.new(copy_of=imported_home):
        yield reload(1)
