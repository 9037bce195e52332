"""The fixtures are in tests/support; every module there is loaded as a plugin."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests and their workers already fill the cores
for name in [name for name in os.environ if name.startswith(("CONCEPTLOOP_", "AWS_"))]:
    del os.environ[name]  # no test may reach a real installation or a real bucket

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = [f"tests.support.{path.stem}" for path in sorted(Path(__file__).parent.glob("support/*.py"))]


def pytest_addoption(parser):
    parser.addoption(
        "--postgres",
        action="store_true",
        help="run the tests that use a database, on Postgres, and no others",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgres"):
        items[:] = [item for item in items if "homes" in item.fixturenames]


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder
