import csv
import io
import math
import re
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from alembic import command
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from conceptloop.app.database import Json, engine, transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.migrate import alembic_config
from conceptloop.app.projects.records import Project
from conceptloop.app.settings import Settings
from conceptloop.app.spreadsheet import to_csv
from tests.support.homes import forget_settings, using
from tests.support.jobs import bare_project, enqueue, job_record
from tests.support.live import CONCEPTLOOP

ROOT = Path(__file__).parents[2]


def test_the_settings_page_describes_every_setting_and_no_other():
    described = re.findall(r"^\| `CONCEPTLOOP_(\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(described) == sorted(name.upper() for name in Settings.model_fields)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CONCEPTLOOP_DATABASE_URL", "mysql://me:hunter2@db/loop"),
        ("CONCEPTLOOP_PUBLIC_URL", "loop.example.org"),
        ("CONCEPTLOOP_PUBLIC_URL", "https://example.org/loop"),
        ("CONCEPTLOOP_STORAGE", "ftp://files"),
        ("CONCEPTLOOP_CACHE_GB", "lots"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_repeated(cli, name, value):
    with using(**{name: value}):
        result = cli("token")
    assert result.status == 1 and result.err.startswith(f"Error: {name} is not valid")
    assert "hunter2" not in result.err


def test_the_migrations_give_exactly_the_records(home):
    with engine().connect() as connection:
        command.check(alembic_config(connection))


def test_processes_that_start_at_once_migrate_once_and_share_one_administrator(homes, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.config.getoption("postgres") else ""
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_DATABASE_URL=url):
        starts = [subprocess.Popen([*CONCEPTLOOP, "token"], stdout=subprocess.DEVNULL) for _ in range(3)]
        assert [start.wait() for start in starts] == [0, 0, 0]
        with transaction() as db:
            assert db.scalar(text("SELECT count(*) FROM users")) == 1


def test_a_database_from_a_newer_version_is_left_alone(home):
    with transaction() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    forget_settings()
    with pytest.raises(Refusal, match="newer Conceptloop"):
        engine()


def test_deleting_cascades_and_an_id_is_never_used_again(home):
    project = bare_project()
    job_id = enqueue(project=project)
    with transaction() as db:
        db.delete(db.get(Project, project.id))
    assert job_record(job_id) is None
    assert enqueue() > job_id


@dataclass(frozen=True)
class Reading:
    value: float
    by_class: dict[int, tuple[str, ...]]


@given(st.floats(), st.dictionaries(st.integers(0, 9), st.tuples(st.text())))
def test_a_json_column_gives_back_what_it_was_given(value, by_class):
    column = Json(Reading)
    back = column.process_result_value(column.process_bind_param(Reading(value, by_class), None), None)
    assert back.by_class == by_class
    assert back.value == value or (math.isnan(back.value) and math.isnan(value))


@given(st.text("=+-@\t\r\n ;,\"'aé1", max_size=8))
def test_text_in_a_csv_file_is_never_a_formula_and_numbers_stay_numbers(name):
    file = io.StringIO(to_csv([name], [[name, -0.5]]).decode("utf-8-sig"), newline="")
    (header,), (cell, number) = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == cell and cell in (name, f"'{name}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert number == -0.5


@pytest.mark.parametrize(
    ("start", "too_slow"),
    [
        ("import app.cli; app.cli.create_cli()", {"sqlalchemy", "fastapi", "pydantic", "numpy", "torch"}),
        ("import app.server; app.server.create_app()", {"dbos", "alembic", "scipy", "torch"}),
        ("import worker.supervisor, app.database; app.database.all_tables()", {"fastapi", "scipy", "torch"}),
    ],
)
def test_starting_imports_nothing_slow_that_it_does_not_need(start, too_slow):
    script = f"{start}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not too_slow & set(loaded.stdout.split())


def test_a_port_in_use_is_refused_with_advice(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        serve = [*CONCEPTLOOP, "serve", "--port", str(taken.getsockname()[1])]
        result = subprocess.run(serve, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "Try another --port" in result.stderr
