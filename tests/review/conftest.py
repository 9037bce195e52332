import pytest

from tests.review.helpers import Reviewing
from tests.support.clients import new_user
from tests.support.projects import import_project


@pytest.fixture(scope="session")
def extracted_home(homes, user_files):
    with homes.new() as home:
        import_project(user_files, "parts", extract=True)
    return home


@pytest.fixture
def engineer(homes, extracted_home):
    """The project "parts" with its concepts, as its engineer reaches it."""
    with homes.new(copy_of=extracted_home):
        yield Reviewing()


@pytest.fixture
def ana(engineer):
    return Reviewing(new_user("Ana", project_id=1))


@pytest.fixture
def ben(engineer):
    return Reviewing(new_user("Ben", project_id=1))
