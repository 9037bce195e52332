"""A fresh installation for each test, on SQLite or, with `--postgres`, on Postgres."""

import os
import shutil
from contextlib import contextmanager

import pytest

from benchmarks.services import S3, Postgres, postgres_programs
from conceptloop.app import database, storage
from conceptloop.app.jobs import local_worker
from conceptloop.app.settings import settings


def missing(program):
    """Skip the test, except in CI, which must run everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")


def forget_settings():
    """Call this after changing a CONCEPTLOOP_* variable."""
    if database.engine.cache_info().currsize:
        database.engine().dispose()
    for cached in (settings, database.engine, storage.folder, storage.store):
        cached.cache_clear()


@contextmanager
def using(**variables):
    """Point this process, and those that it starts, at other settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        forget_settings()
        try:
            yield
        finally:
            local_worker.stop_temporary()
            forget_settings()


@pytest.fixture(scope="session", autouse=True)
def _never_the_real_home(tmp_path_factory):
    with using(CONCEPTLOOP_HOME=tmp_path_factory.mktemp("stray-home")):
        yield


def _postgres():
    server = Postgres(postgres_programs() or missing("Postgres"))
    yield server
    server.close()


postgres = pytest.fixture(_postgres, scope="session", name="postgres")
# For tests that crash it. A crash makes every sequence skip ahead, also in other tests' databases.
crashable = pytest.fixture(_postgres, scope="session", name="crashable")


@pytest.fixture(scope="session")
def s3():
    server = S3()
    yield server
    server.close()


class Homes:
    """Copying a home is much quicker than migrating a new one, or than running its jobs again."""

    def __init__(self, folders, postgres):
        self._folders, self._postgres = folders, postgres
        self._urls = {}
        self._empty = None
        with self.new() as empty:
            database.engine()
        self._empty = empty

    @contextmanager
    def new(self, copy_of=None):
        """Use a new home: an empty one, or a copy of an earlier one that is no longer in use."""
        folder, source = self._folders.mktemp("home"), copy_of or self._empty
        if source:
            shutil.copytree(source, folder, dirs_exist_ok=True)
        if self._postgres:
            self._urls[folder] = self._postgres.new_database(self._urls.get(source, "template0"))
        with using(CONCEPTLOOP_HOME=folder, CONCEPTLOOP_DATABASE_URL=self._urls.get(folder, "")):
            yield folder


@pytest.fixture(scope="session")
def homes(request, tmp_path_factory):
    """For fixtures of a wider scope than `home`: `with homes.new() as home: ...`."""
    on_postgres = request.config.getoption("postgres")
    return Homes(tmp_path_factory, request.getfixturevalue("postgres") if on_postgres else None)


@pytest.fixture
def home(homes):
    with homes.new() as folder:
        yield folder
