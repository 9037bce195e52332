import errno
import sys
import time
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal, Unavailable
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.worker import attempts, context
from tests.support.clients import run_jobs
from tests.support.homes import using
from tests.support.jobs import bare_project, enqueue, job_log, job_record


@pytest.fixture
def run(home, monkeypatch):
    """Run a function as a job of a project called "before", and return the job's record."""

    def run(function):
        monkeypatch.setitem(sys.modules, "conceptloop.worker.jobs.probe", SimpleNamespace(run=function))
        job_id = enqueue(project=bare_project("before"))
        run_jobs(allow_failure=True)
        return job_record(job_id)

    return run


def rename_project(db, job, name="after"):
    db.get(Project, job.project_id).name = name


def project_name(job):
    with transaction() as db:
        return db.get(Project, job.project_id).name


def test_results_and_the_done_state_commit_together(run):
    def function(job):
        with job.finish() as db:
            rename_project(db, job)
            job.result = {"answer": 42}

    job = run(function)
    assert (job.state, job.result, job.fraction, project_name(job)) == ("done", {"answer": 42}, 1, "after")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (Refusal("The loss diverged."), "The loss diverged."),
        (OSError(errno.ENOSPC, "No space left on device"), "The disk is full"),
        (MemoryError(), "ran out of memory"),
        (RuntimeError("CUDA error: out of memory"), "ran out of memory"),
        (RuntimeError("CUDA error: unspecified launch failure\nHints"), "GPU failed"),
        (KeyError("postgresql://me:secret@db"), "unexpected error (KeyError)"),
    ],
)
def test_a_failure_leaves_a_plain_message_and_no_half_written_result(run, error, message):
    def function(job):
        with job.finish() as db:
            rename_project(db, job)
            db.flush()
            raise error

    job = run(function)
    assert (job.state, project_name(job)) == ("failed", "before")
    assert message in job.error
    assert "Traceback" in job.detail and "secret" not in job.detail


def test_a_cancelled_job_cannot_write_its_result(run):
    def function(job):
        with transaction() as db:
            service.cancel(db, db.get(Job, job.id))
        with job.finish() as db:
            rename_project(db, job)

    job = run(function)
    assert (job.state, project_name(job)) == ("cancelled", "before")


def test_only_the_newest_attempt_can_write(run):
    seen = []

    def function(job):
        seen.append(job)
        if len(seen) == 1:
            attempts.set_back(job.id, 1, "The worker stopped answering.")
            with job.transaction() as db:
                rename_project(db, job, "stale")

    job = run(function)
    assert (job.state, job.attempt, project_name(job)) == ("done", 2, "before")


def test_a_job_resumes_from_its_newest_checkpoint_and_leaves_none_behind(run):
    loaded = []

    def function(job):
        loaded.append(job.load_checkpoint())
        if len(loaded) == 1:
            job.save_checkpoint(b"one")
            job.save_checkpoint(b"two")
            loaded.append(len(list(storage.keys(""))))
            raise Unavailable("The storage is away.")

    assert run(function).state == "done"
    assert loaded == [None, 1, b"two"]
    assert list(storage.keys("")) == []


def test_an_outage_that_lasts_ends_in_a_message_but_progress_earns_more_tries(run):
    tries = []

    def function(job):
        tries.append(job)
        if len(tries) == 3:
            job.save_checkpoint(b"progress")
        raise Unavailable("The storage is away.")

    job = run(function)
    assert (job.state, len(tries)) == ("failed", 2 + attempts.MOST_SETBACKS)
    assert job.error.startswith("The storage is away.")


def test_a_full_database_is_called_a_full_disk(run):
    def function(job):
        with job.finish() as db:
            if db.get_bind().dialect.name == "sqlite":
                db.execute(text("PRAGMA max_page_count = 1"))  # stops it growing
                try:
                    db.execute(text("UPDATE projects SET name = zeroblob(10000000)"))
                finally:
                    db.execute(text("PRAGMA max_page_count = 1000000"))
            else:
                db.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))

    assert "The disk is full" in run(function).error


def test_the_log_has_each_step_once_however_often_it_reports(run):
    def function(job):
        for done in range(1000):
            job.progress(done / 2000, f"Reading image {done:,} of 1,000")
        job.progress(0.5, "Training")

    assert job_log(run(function).id)[2:] == ["Reading image 0 of 1,000", "Training", "Ended: done."]


def test_a_report_during_a_restart_of_postgres_does_not_interrupt_the_job(run, crashable):
    def function(job):
        crashable.stop()
        try:
            job.progress(0.5, "Training")
        finally:
            crashable.start()

    with using(CONCEPTLOOP_DATABASE_URL=crashable.new_database()):
        job = run(function)
    assert (job.state, job.attempt) == ("done", 1)


@pytest.mark.parametrize(("worker", "pauses"), [("tests", 3), ("another", 0)])
def test_background_work_pauses_while_its_own_worker_runs_a_short_job(run, monkeypatch, worker, pauses):
    slept = []

    def work(job):
        short = job_record(enqueue(quick=True))
        attempts.claim(short.id, short.attempt, worker, "the test process")

        def sleep(seconds):
            slept.append(seconds)
            if len(slept) == 3:
                attempts.fail(short.id, short.attempt, "It has ended.", None)

        monkeypatch.setattr(context, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
        job.background_progress(0.5, "Masking")
        attempts.fail(short.id, short.attempt, "It has ended.", None)

    assert run(work).state == "done"
    assert len(slept) == pauses
