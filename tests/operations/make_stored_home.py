"""Write a small home that has been round the loop: `python -m tests.operations.make_stored_home FILE`."""

import shutil
import sys
import tempfile
from pathlib import Path

from conceptloop.app.database import engine
from conceptloop.synthetic import write_parts
from tests.support.clients import anonymous_client, client_of, run_jobs
from tests.support.homes import using
from tests.support.runs import API, QUICK, rate, retrain

REVIEWER = {"name": "Simulated reviewer", "password": "only for this fixture"}
ARCH = "tests/support/user/tiny.py:build"  # from the repository's root; named ones weigh megabytes
MODEL = {"settings": {"arch": ARCH, "size": [32, 32]}, "start": "scratch", "epochs": 3}


def go_round(parts):
    write_parts(parts, 40, size=32, marked=(1.0, 0.0))
    engineer, reviewer = client_of(), anonymous_client()
    engineer.post(
        "/api/projects", json={"name": "parts", "images": {"path": str(parts)}} | MODEL
    ).raise_for_status()
    run_jobs()
    reviewer.post(
        engineer.post(f"{API}/invitations", json={}).json()["url"], data=REVIEWER
    ).raise_for_status()
    rate(reviewer, 0, 1.0, comment="Simulated disagreement")
    concept_id = rate(engineer, 0, 0.0, name="red mark")
    engineer.post(f"{API}/concepts/{concept_id}/settlement", json={"answer": 0.0}).raise_for_status()
    retrain(engineer)
    engineer.put(f"{API}/runs/1/sign-off", json={"note": "Simulated sign-off"}).raise_for_status()
    engineer.post(f"{API}/runs", json=QUICK | {"seed": 1}).raise_for_status()  # left waiting in the queue


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        with using(CONCEPTLOOP_HOME=home, CONCEPTLOOP_DATABASE_URL="", CONCEPTLOOP_STORAGE=""):
            go_round(Path(folder, "parts"))
            with engine().connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", home)
