"""busy-home.zip was written by the last 0.1 release. If this fails, migrate; never change the zip."""

import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select, text

from conceptloop.app.database import all_tables, transaction
from conceptloop.app.jobs.records import Job
from tests.operations.make_busy_home import answer_of
from tests.support.clients import client_of, run_jobs
from tests.support.homes import using

ZIP = Path(__file__).with_name("busy-home.zip")
WAITING = ["retrain", "try_image", "export_masks", "keep", "point", "add_photos", "split", "merge", "extract"]

FREE_ORDER = {
    "results.groups": itemgetter("label", "edit"),
    "review.concepts": itemgetter("id"),
    "agreement.decisions": itemgetter("concept_id"),
}
ON_PURPOSE = {
    r"1/(review.concepts|agreement.decisions)\[[78]\]\.(revealed|answer|votes)": "parts inherit answers",
    r"reviewers\[1\].answered": "the same",
    r"\.validation$": "it is not shown once a threshold is set, since it was measured without",
    r"results.headline$": "each flag has its own, in `flags`",
    r"1/imports$|2/review.coming$": "the waiting jobs were queued after the answers were taken",
}


@pytest.fixture(params=["home", "backup"])
def released(request, homes, cli, tmp_path, monkeypatch):
    """The old installation, opened in place or restored from its backup. Gives the unpacked zip."""
    monkeypatch.chdir(Path(__file__).parents[2])  # where its architecture is named from
    shutil.unpack_archive(ZIP, tmp_path)
    if request.param == "backup":
        with homes.new():
            restored = cli("restore", tmp_path / "backup.zip")
            assert restored.status == 0, restored.err
            yield tmp_path
        return
    shutil.unpack_archive(tmp_path / "backup.zip", tmp_path)
    (tmp_path / "files").rename(tmp_path / "home/storage")
    url = request.getfixturevalue("postgres").new_database() if request.config.getoption("postgres") else ""
    if url:
        with psycopg.connect(url) as connection:
            connection.execute((tmp_path / "postgres.sql").read_text())
    with using(CONCEPTLOOP_HOME=tmp_path / "home", CONCEPTLOOP_DATABASE_URL=url):
        yield tmp_path


def differences(old, new, place):
    """New keys and new wording are free. Numbers, names, flags and files' hashes are not."""
    if any(re.search(pattern, place) for pattern in ON_PURPOSE):
        return
    if order := FREE_ORDER.get(place.rpartition("/")[2]):
        old, new = sorted(old, key=order), sorted(new, key=order)
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "<missing>"), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old) and not is_wording(old):
        yield f"{place}: {old!r:.100} became {new!r:.100}"


def is_wording(value):
    if isinstance(value, list):
        return bool(value) and all(map(is_wording, value))
    return isinstance(value, str) and value.endswith(".")


def test_it_opens_whole_and_answers_as_it_did(released):
    with zipfile.ZipFile(released / "backup.zip") as backup:
        records = backup.extract("records.db", released)
    with closing(sqlite3.connect(records)) as old, transaction() as db:
        # Reading a row checks each of its JSON columns.
        counts = {table.name: len(db.execute(select(table)).all()) for table in all_tables().sorted_tables}
        for name in ("users", "projects", "images", "models", "concepts", "masks", "ratings", "runs", "jobs"):
            assert counts[name] >= old.execute(f"SELECT count(*) FROM {name}").fetchone()[0] > 0, name

    engineer = client_of()
    answers = json.loads((released / "answers.json").read_text()).items()
    changed = [
        difference
        for address, answer in answers
        for difference in differences(answer, answer_of(engineer.get(address)), address)
    ]
    assert not changed, "\n".join(changed)


@pytest.mark.parametrize("released", ["home"], indirect=True)
def test_every_page_that_its_links_lead_to_opens(released):
    engineer, seen, waiting = client_of(), set(), ["/", "/workers"]
    while waiting:
        address = waiting.pop()
        page = engineer.get(address)
        assert page.status_code == 200, address
        for link in re.findall(r'href="(/(?:projects|jobs)/[^"#?]*)', page.text):
            if (kind := re.sub(r"(images|jobs)/\d+", r"\1", link)) not in seen:  # one image, one job
                seen.add(kind)
                waiting.append(link)
    assert len(seen) > 20


def test_its_waiting_jobs_have_their_tickets_and_run(released, request):
    tickets = "dbos.workflow_status" if request.config.getoption("postgres") else "workflow_status"
    with transaction() as db:
        queued = db.scalars(select(Job).where(Job.state == "queued").order_by(Job.id)).all()
        ticketed = set(db.scalars(text(f"SELECT priority FROM {tickets} WHERE status = 'ENQUEUED'")))
    assert {job.kind for job in queued} >= {*WAITING, "import_project"}
    assert {job.id for job in queued} <= ticketed  # a ticket's priority is its job's id
    assert {job.id for job in run_jobs() if job.state == "done"} >= {job.id for job in queued}
