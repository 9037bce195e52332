"""Write a home in which every feature has been used, and in which jobs of most kinds are waiting.

`python -m tests.operations.make_busy_home FILE` needs Postgres's programs. The zip holds `home/` (SQLite),
`backup.zip`, `postgres.sql` (the same records and queue) and `answers.json` (what the API said).
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.services import Postgres, postgres_programs
from conceptloop.app.database import engine
from conceptloop.app.operations import archive
from conceptloop.synthetic import write_parts
from tests.operations.make_stored_home import MODEL, REVIEWER
from tests.support.clients import anonymous_client, client_of, run_jobs
from tests.support.homes import using
from tests.support.runs import QUICK

FIRST, SECOND = "/api/projects/1", "/api/projects/2"


def answer_of(response):
    response.raise_for_status()
    if response.headers["content-type"] == "application/json":
        return response.json()
    return hashlib.sha256(response.content).hexdigest()


def work(folder):
    engineer, reviewer = client_of(), anonymous_client()

    def post(address, client=engineer, *, files=None, **body):
        return answer_of(client.post(address, **({"files": files} if files else {"json": body})))

    def upload(count, seed):
        write_parts(folder / str(seed), count, size=32, seed=seed, marked=(1.0, 0.0))
        packed = Path(shutil.make_archive(folder / str(seed), "zip", folder / str(seed)))
        return {"upload": post("/api/uploads", files={"images": ("parts.zip", packed.read_bytes())})["id"]}

    def concepts(project):
        run_jobs()
        return [concept["id"] for concept in engineer.get(f"{project}/review").json()["concepts"]]

    def search():
        return post(f"{FIRST}/searches", strokes=[{"image_id": 1, "points": [[0.5, 0.5]], "radius": 0.1}])

    for seed, name in enumerate(("parts", "second")):
        post("/api/projects", name=name, images=upload(24, seed), **MODEL)
    first, second = concepts(FIRST), concepts(SECOND)
    reviewer.post(post(f"{FIRST}/invitations")["url"], data=REVIEWER).raise_for_status()
    post(f"{FIRST}/concepts/{first[0]}/ratings", reviewer, answer=1.0, comment="Simulated disagreement")
    post(f"{FIRST}/concepts/{first[0]}/ratings", answer=0.0, name="red mark")
    post(f"{FIRST}/concepts/{first[0]}/settlement", answer=0.0, comment="Simulated settlement")
    post(f"{FIRST}/concepts/{first[1]}/ratings", reviewer, answer="fine", name="split later")
    post(f"{FIRST}/concepts/{first[1]}/split")
    post(f"{FIRST}/merges", concept_ids=first[2:4])
    searches = [search(), search()]
    run_jobs()
    found = [engineer.get(f"/api/jobs/{each['job_id']}").json()["result"]["mask_set_id"] for each in searches]
    post(f"{FIRST}/searches/{found[0]}/concept")
    post(f"{FIRST}/concepts/{max(concepts(FIRST))}/ratings", reviewer, answer=0.5, name="pointed at")
    photo = {"photo": min(folder.glob("0/*/*")).read_bytes()}
    trial = post(f"{FIRST}/trials", files=photo)["id"]
    post(f"{FIRST}/runs", **QUICK)
    post(f"{SECOND}/concepts/{second[0]}/ratings", answer=0.0)
    post(f"{SECOND}/runs", **QUICK)
    run_jobs()
    answer_of(engineer.patch(f"{FIRST}/runs/1", json={"budget": 0.05, "threshold": 0.4}))
    answer_of(engineer.put(f"{FIRST}/runs/1/sign-off", json={"note": "Simulated sign-off"}))
    post(f"{SECOND}/extractions", model_id=engineer.get(f"{SECOND}/runs/2").json()["student_id"])
    second = concepts(SECOND)

    review = engineer.get(f"{FIRST}/review").json()["concepts"]
    addresses = [
        *(f"{project}{part}" for project in (FIRST, SECOND) for part in ("", "/model", "/review", "/line")),
        *(f"{FIRST}/{part}" for part in ("agreement", "imports", "exports/ratings.json", f"trials/{trial}")),
        *(
            f"{FIRST}/{part}"
            for part in ("runs/1", "runs/1/results", "images/1/picture", "images/1/original")
        ),
        *(f"{each['masks']}/{each['examples'][0]['image_id']}" for each in review if each["examples"]),
    ]
    answers = {address: answer_of(engineer.get(address)) for address in addresses}

    post(f"{FIRST}/runs", **QUICK, seed=1)
    post(f"{FIRST}/trials", files=photo)
    post(f"{FIRST}/exports/masks")
    post(f"{FIRST}/searches/{found[1]}/concept")
    search()
    post(f"{FIRST}/photos", images=upload(4, 2))
    post(f"{SECOND}/concepts/{second[0]}/split")
    post(f"{SECOND}/merges", concept_ids=second[1:3])
    post(f"{SECOND}/extractions", count=4)
    post("/api/projects", name="waiting", images=upload(24, 3), **MODEL)
    return answers


def dump_on_postgres(backup, home):
    postgres = Postgres(postgres_programs())
    try:
        url = postgres.new_database()
        with using(CONCEPTLOOP_HOME=home, CONCEPTLOOP_DATABASE_URL=url):
            archive.restore(backup)
        dump = subprocess.check_output(
            [postgres.programs / "pg_dump", "--inserts", "--no-owner", url], text=True
        )
    finally:
        postgres.close()
    return "\n".join(line for line in dump.splitlines() if not line.startswith("\\"))  # these are psql's


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, "made")
        with using(CONCEPTLOOP_HOME=made / "home", CONCEPTLOOP_DATABASE_URL="", CONCEPTLOOP_STORAGE=""):
            answers = work(Path(scratch))
            archive.backup(made / "backup.zip")
            with engine().connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.rmtree(made / "home/storage")  # the backup has the same files
        (made / "answers.json").write_text(json.dumps(answers))
        (made / "postgres.sql").write_text(dump_on_postgres(made / "backup.zip", Path(scratch, "team")))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", made)
