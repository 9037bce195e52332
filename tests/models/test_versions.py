"""Other weights for a project's classes, as the gate reads them."""

from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch

from conceptloop.app.projects.requests import Choices, Source
from conceptloop.errors import Refusal
from conceptloop.models.spec import Undecided
from conceptloop.models.usage import metadata
from conceptloop.runtime.data import predict
from conceptloop.worker.loading import load_classifier, load_dataset, new_classifier, store_model
from conceptloop.worker.teacher import load_version
from tests.support.projects import fit, images_of, users_batch
from tests.support.user import tiny


def version_of(project, saved, tmp_path, **typed):
    torch.save(saved, tmp_path / "v2.pt")
    version = load_version(project, Source(path=str(tmp_path / "v2.pt")), Choices(**typed), "cpu")
    record = store_model(project, version.model, version.spec, project.teacher)
    data = load_dataset(project, images_of())
    logits = predict(load_classifier(record, "cpu"), data)
    assert np.array_equal(logits, predict(version.model, data))
    return version, record, (logits.argmax(1) == data.labels).mean()


def test_the_reviewed_models_factory_is_tried_and_another_class_order_is_found(
    imported, user_files, tmp_path
):
    batch, labels = users_batch(user_files.images)
    torch.manual_seed(1)
    version, _, accuracy = version_of(imported, fit(tiny.build(), batch, 1 - labels).state_dict(), tmp_path)
    assert accuracy > 0.95 and version.advice is None
    told = metadata(version.spec, imported.classes, form="onnx", file="", threshold=0.25)
    assert (told["classes"], told["threshold"]) == ('["good", "defective"]', "0.75")


def test_another_architecture_at_another_size_takes_the_projects_pictures(imported, user_files, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet")
    network.fc = torch.nn.Sequential(torch.nn.Linear(96, 8), torch.nn.SiLU(), torch.nn.Linear(8, 2))
    saved = {
        "arch": "test_resnet",
        "model": fit(network, *users_batch(user_files.images, size=40)).state_dict(),
    }
    version, record, accuracy = version_of(imported, saved, tmp_path, size=(40, 40), activation="silu")
    assert accuracy > 0.9 and (version.spec.size, version.spec.mean) == ((40, 40), imported.teacher.spec.mean)
    reviewed = SimpleNamespace(id=imported.id, classes=imported.classes, teacher=record)
    with pytest.raises(Undecided):
        version_of(imported, saved, tmp_path, size=(40, 40))
    assert load_version(reviewed, Source(path=str(tmp_path / "v2.pt")), Choices(), "cpu").spec == version.spec
    student, spec = new_classifier(record, version.spec.arch, pretrained=False, device="cpu")
    assert spec == version.spec and isinstance(student.network.fc[1], torch.nn.SiLU)


def test_other_classes_are_refused(imported, user_files):
    with pytest.raises(Refusal, match="Name each of the project's classes once"):
        load_version(imported, Source(path=str(user_files.weights)), Choices(classes=("a", "b")), "cpu")
