import zipfile

import pytest
from sqlalchemy import select

from conceptloop.app import storage
from conceptloop.app.database import all_tables, transaction
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from tests.support.clients import client_of, run_jobs
from tests.support.homes import using
from tests.support.jobs import bare_project, enqueue, job_record
from tests.support.runs import API, QUICK, rate


def everything():
    with transaction() as db:
        records = {
            table.name: db.execute(select(table).order_by(*table.primary_key)).all()
            for table in all_tables().sorted_tables
        }
    return records, {key: storage.get(key) for key in storage.keys("")}


def test_everything_moves_to_postgres_and_s3_and_back_and_work_goes_on(
    after_run, cli, postgres, s3, tmp_path
):
    before = everything()
    assert cli("backup", tmp_path / "first.zip").status == 0

    team = {"CONCEPTLOOP_DATABASE_URL": postgres.new_database(), **s3.new_bucket()}
    with using(CONCEPTLOOP_HOME=tmp_path / "team", **team):
        assert cli("restore", tmp_path / "first.zip").status == 0
        assert everything() == before
        assert cli("backup", tmp_path / "second.zip").status == 0
        rate(after_run, 1, 1.0)  # with the same session, and with ids that go on from the old ones
        assert after_run.get(f"{API}/runs/1/report").status_code == 200

    with using(CONCEPTLOOP_HOME=tmp_path / "alone", CONCEPTLOOP_DATABASE_URL=""):
        assert cli("restore", tmp_path / "second.zip").status == 0
        assert everything() == before


def test_a_job_that_was_waiting_runs_after_a_restore(flagged, cli, homes, tmp_path):
    flagged.post(f"{API}/runs", json=QUICK).raise_for_status()
    cli("backup", tmp_path / "backup.zip")
    with homes.new():
        client_of()  # a server that has been started once has an administrator, and still counts as empty
        assert cli("restore", tmp_path / "backup.zip").status == 0
        assert [(job.kind, job.attempt, job.state) for job in run_jobs()] == [("retrain", 2, "done")]


def test_neither_command_overwrites_anything(home, cli, tmp_path):
    bare_project()
    assert cli("backup", tmp_path / "backup.zip").status == 0
    assert "exists" in cli("backup", tmp_path / "backup.zip").err
    assert "never overwrites" in cli("restore", tmp_path / "backup.zip").err
    assert [path.name for path in tmp_path.iterdir()] == ["backup.zip"]


@pytest.mark.parametrize("damage", ["cut short", "flipped byte", "other zip", "escaping name", "no database"])
def test_a_damaged_backup_is_refused_and_restores_no_record(homes, cli, tmp_path, damage):
    file = tmp_path / "backup.zip"
    with homes.new():
        storage.put(f"{bare_project().prefix}file", b"precious")
        cli("backup", file)
    if damage == "cut short":
        file.write_bytes(file.read_bytes()[:-100])
    elif damage == "flipped byte":
        file.write_bytes(file.read_bytes().replace(b"precious", b"previous"))
    else:
        name = {"other zip": "a.txt", "escaping name": "files/../../out", "no database": "records.db"}[damage]
        with zipfile.ZipFile(file, "a" if damage == "escaping name" else "w") as archive:
            archive.writestr(name, "something else entirely")

    with homes.new():
        result = cli("restore", file)
        assert result.status == 1 and "backup" in result.err
        assert everything()[0]["projects"] == []


def replace_weights(project):
    """As an import does: store, commit, and then delete what has served. The name stands for any record."""
    with transaction() as db:
        record = db.get_one(Project, project.id)
        old, record.name = record.name, f"{record.name}+"
        storage.put(f"{project.prefix}{record.name}/weights", record.name.encode())
    storage.delete_prefix(project.prefix + old)


@pytest.mark.parametrize("place", ["folder", "s3"])
@pytest.mark.parametrize("moment", ["before the listing", "before the reading", "after the reading"])
def test_a_backup_that_overlaps_an_import_holds_every_file_that_its_records_name(
    homes, cli, request, tmp_path, monkeypatch, moment, place
):
    variables = request.getfixturevalue("s3").new_bucket() if place == "s3" else {}
    with homes.new(), using(**variables), monkeypatch.context() as patch:
        project = bare_project("first")
        for key in (f"{project.prefix}first/weights", "z/last"):
            storage.put(key, b"first")
        name, trigger = {
            "before the listing": ("keys", ""),
            "before the reading": ("stream", f"{project.prefix}first/weights"),
            "after the reading": ("stream", "z/last"),
        }[moment]
        real = getattr(storage, name)

        def overlapped(key):
            if key == trigger:
                patch.undo()
                replace_weights(project)
            return real(key)

        patch.setattr(storage, name, overlapped)
        assert cli("backup", tmp_path / "backup.zip").status == 0
        expected = everything()
    assert expected[1] == {f"{project.prefix}first+/weights": b"first+", "z/last": b"first"}
    with homes.new():
        assert cli("restore", tmp_path / "backup.zip").status == 0
        assert everything() == expected


def test_a_backup_that_is_never_left_in_peace_fails_and_leaves_no_file(home, cli, tmp_path, monkeypatch):
    project, real = bare_project("a"), storage.keys
    storage.put(f"{project.prefix}a/weights", b"a")
    monkeypatch.setattr(storage, "keys", lambda prefix: real(prefix or replace_weights(project) or ""))
    result = cli("backup", tmp_path / "backup.zip")
    assert result.status == 1 and "No backup was written" in result.err
    assert list(tmp_path.iterdir()) == []


def test_checkpoints_that_come_and_go_do_not_disturb_a_backup(home):
    storage.put("projects/1/checkpoints/2/state", b"x")
    with storage.watching_deletions() as disturbed:
        storage.delete_prefix("projects/1/checkpoints/2")
        assert not disturbed()
    assert list(storage.keys("")) == []


def test_a_failed_job_forgets_its_checkpoint_in_a_restore(homes, cli, tmp_path):
    with homes.new():
        job_id = enqueue()
        with transaction() as db:
            job = db.get_one(Job, job_id)
            job.state, job.checkpoint_key = "failed", "projects/1/checkpoints/1/state"
        cli("backup", tmp_path / "backup.zip")
    with homes.new():
        cli("restore", tmp_path / "backup.zip")
        assert (job_record(job_id).state, job_record(job_id).checkpoint_key) == ("failed", None)
