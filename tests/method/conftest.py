import copy

import pytest

from conceptloop.concepts.extraction import extract
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import repair
from conceptloop.repair.training import train
from tests.method.tiny import FLAG_MARK, parts, tiny


@pytest.fixture(scope="session")
def marked():
    """Training, validation and test parts, with the mark on every defective one."""
    return parts(320, seed=0), parts(48, seed=1), parts(120, seed=2)


@pytest.fixture(scope="session")
def teacher(marked):
    model = tiny()
    train(model, *marked[:2], epochs=3, learning_rate=3e-3)
    return model


@pytest.fixture(scope="session")
def found(teacher, marked):
    return extract(teacher, marked[0])


@pytest.fixture(scope="session")
def student(teacher, marked):
    model = copy.deepcopy(teacher)
    repair(teacher, model, *marked[:2], FLAG_MARK, Options(learning_rate=1e-2))
    return model
