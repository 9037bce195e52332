import pytest

from conceptloop.app.projects.requests import Choices, Order, Source
from conceptloop.images.entries import Entry
from conceptloop.images.sources import File
from conceptloop.models import diagnosis
from conceptloop.worker.teacher import complete_choices, make_teacher, read_weights


@pytest.fixture
def teacher_from(user_files, monkeypatch):
    """The model's side of an import of the user's images."""
    monkeypatch.setattr(diagnosis, "_SEARCH_SECONDS", 0)  # no preprocessing helps an untrained model
    entries = [
        Entry(File(path.name, path.stat().st_size, path.read_bytes), path.parent.name)
        for path in sorted(user_files.images.glob("*/*"))
    ]
    labels = {entry.label for entry in entries}

    def make(weights, *, start="weights", outputs=(), target=None, **typed):
        source = weights and Source(path=str(weights))
        order = Order(images=Source(), weights=source, choices=Choices(**typed), start=start)
        checkpoint = source and read_weights(source)
        choices = complete_choices(order, checkpoint, labels)
        classes = choices.classes or sorted(labels)
        more = {"entries": entries, "outputs": outputs, "target": target}
        return make_teacher(order, choices, checkpoint, classes, "cpu", **more)

    return make
