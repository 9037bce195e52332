"""If this fails, an upgrade would break people's data: write a migration, and leave the zip as it is."""

import shutil
from pathlib import Path

from sqlalchemy import select

from conceptloop.app.database import all_tables, transaction
from tests.operations.make_stored_home import REVIEWER
from tests.support.clients import anonymous_client, client_of, run_jobs
from tests.support.homes import using
from tests.support.runs import API


def test_a_home_from_version_0_1_opens_and_its_waiting_job_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])  # where its architecture is named from
    shutil.unpack_archive(Path(__file__).with_name("stored-home.zip"), tmp_path)
    with using(CONCEPTLOOP_HOME=tmp_path):
        with transaction() as db:  # reading a row checks each of its JSON columns
            rows = {table.name: db.execute(select(table)).all() for table in all_tables().sorted_tables}
        assert (len(rows["images"]), len(rows["ratings"])) == (40, 3)

        reviewer = anonymous_client()
        reviewer.post("/sign-in", data=REVIEWER).raise_for_status()
        assert (
            reviewer.get(f"{API}/review").json()["concepts"][0]["mine"]["comment"] == "Simulated disagreement"
        )

        engineer = client_of()
        for page in ("", "/review", "/agreement", "/images", "/images/1/original", "/runs", "/runs/1"):
            engineer.get(f"/projects/1{page}").raise_for_status()
        assert "Simulated sign-off" in engineer.get(f"{API}/runs/1/report").text
        engineer.get(f"{API}/runs/1/weights").raise_for_status()
        assert [(job.kind, job.state) for job in run_jobs()] == [("retrain", "done")]
