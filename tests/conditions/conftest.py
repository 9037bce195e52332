import csv

import pytest
import torch
from PIL import Image

from conceptloop.synthetic import CLASSES
from tests.conditions.benches import on_benches, taught
from tests.review.helpers import Reviewing
from tests.support.projects import UserFiles, import_project


def write_photos(folder, data, names):
    for picture, name in zip(data.pictures, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)


def bench_home(homes, folder, *, site):
    """The class goes with the bench. With `site`, the table says which bench it is."""
    data, light = on_benches(140)
    write_photos(folder / "photos", data, names := [f"{row}.png" for row in range(len(data))])
    with (folder / "photos" / "labels.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "shift", *["site"] * site])
        for row, name in enumerate(names):
            place = [["Graz", 'Lyon "<b>"'][int(light[row])]] * site
            table.writerow([name, CLASSES[data.labels[row]], ["day", "night"][row // 2 % 2], *place])
    torch.save(taught(data).network.state_dict(), folder / "weights.pt")
    with homes.new() as home:
        files = UserFiles(folder / "photos", folder / "weights.pt")
        import_project(files, extract=True, mean=(0.5,) * 3, std=(0.25,) * 3)
    return home


@pytest.fixture(scope="session")
def benches_home(homes, tmp_path_factory):
    return bench_home(homes, tmp_path_factory.mktemp("benches"), site=False)


@pytest.fixture(scope="session")
def sites_home(homes, tmp_path_factory):
    return bench_home(homes, tmp_path_factory.mktemp("sites"), site=True)


@pytest.fixture
def benches(homes, benches_home):
    with homes.new(copy_of=benches_home):
        yield Reviewing()


@pytest.fixture
def sites(homes, sites_home):
    with homes.new(copy_of=sites_home):
        yield Reviewing()


@pytest.fixture(scope="session")
def unlabelled(tmp_path_factory):
    """Half of them go against their class. Only a test reads the class from the name."""
    folder, (data, _) = tmp_path_factory.mktemp("unlabelled"), on_benches(160, odd=80, seed=3)
    write_photos(folder, data, [f"{row}-{label}.png" for row, label in enumerate(data.labels)])
    (folder / "broken.png").write_bytes(b"no picture")
    return folder
