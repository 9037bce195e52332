"""Real worker processes, on a job that needs no torch."""

import os
import signal
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
from sqlalchemy import text

from benchmarks.services import until
from conceptloop.app.database import now, transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import local_worker, service, workers
from conceptloop.app.jobs.records import Job, Worker
from conceptloop.app.jobs.waiting import wait
from conceptloop.app.settings import settings
from conceptloop.worker import attempts
from tests.support.homes import using
from tests.support.jobs import ended, enqueue, job_log, job_record
from tests.support.live import Process, Server


@pytest.fixture
def probes(home):
    folder = Path(__file__).with_name("probes")
    with using(PYTHONPATH=folder, CONCEPTLOOP_DEVICE="cpu", CONCEPTLOOP_TAKEOVER_SECONDS=5):
        yield


@pytest.fixture
def start_worker(probes):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Process("worker"))


def held_job(**arguments):
    """A job that has saved a checkpoint and waits. Returns its id, its process, and what lets it go on."""
    gate = settings().home / "gate"
    job_id = enqueue(gate=str(gate), **arguments)
    until(lambda: job_record(job_id).message == "At the gate", "the job to start")
    return job_id, psutil.Process(int((settings().home / f"job-{job_id}.pid").read_text())), gate.touch


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_resumed_and_ended_once(job_id):
    assert ended(job_id).result == {"resumed": True}
    assert [line for line in job_log(job_id) if line.startswith("Ended")] == ["Ended: done."]


def living():
    with transaction() as db:
        return workers.living(db)


def test_quick_jobs_pass_a_long_one_and_long_ones_queue_until_it_is_cancelled(start_worker):
    start_worker()
    long_id, process, _ = held_job()
    second_id = enqueue()

    assert ended(enqueue(quick=True)).state == "done"
    assert (job_record(long_id).state, job_record(second_id).state) == ("running", "queued")

    with transaction() as db:
        service.cancel(db, db.get(Job, long_id))
    until(lambda: gone(process), "the cancelled job's process to end")
    assert ended(second_id).state == "done"
    assert job_record(long_id).state == "cancelled"


def test_memory_stays_flat_over_a_hundred_jobs_that_each_leak(start_worker):
    start_worker()

    def used_after(jobs):
        queued = [enqueue(quick=True, leak=10_000_000) for _ in range(jobs)]
        assert {ended(job_id).state for job_id in queued} == {"done"}
        supervisor = psutil.Process(living()[0].pid)
        until(lambda: not any(child.children() for child in supervisor.children()), "the last job to end")
        return sum(process.memory_info().rss for process in [supervisor, *supervisor.children()])

    warm = used_after(5)
    assert used_after(100) - warm < 10_000_000


def test_a_job_resumes_after_a_kill_or_an_outage_but_fails_if_it_always_dies(start_worker):
    start_worker()
    job_id, process, release = held_job()
    process.kill()
    release()
    assert_resumed_and_ended_once(job_id)

    assert_resumed_and_ended_once(enqueue(outage=True))

    doomed = ended(enqueue(crash=True))
    assert (doomed.state, doomed.attempt) == ("failed", attempts.MOST_SETBACKS)
    assert "ended abruptly" in doomed.error


def test_a_killed_workers_job_dies_with_it_and_another_worker_takes_over(start_worker):
    first = start_worker()
    job_id, process, release = held_job()
    first.popen.kill()
    start_worker()
    until(lambda: gone(process), "the orphaned job to end itself")
    release()
    assert_resumed_and_ended_once(job_id)


def test_a_frozen_worker_that_wakes_leaves_its_old_job_alone_and_works_on(start_worker):
    frozen = start_worker()
    job_id, process, release = held_job()
    with transaction() as db:  # we hold SQLite's only write lock, so that they cannot freeze holding it
        attempts.hold(db, job_id, job_record(job_id).attempt)
        frozen.popen.send_signal(signal.SIGSTOP)
        process.suspend()
    try:
        second = start_worker()
        release()
        ended(job_id)
    finally:
        process.resume()
        frozen.popen.send_signal(signal.SIGCONT)

    until(lambda: gone(process), "the stale job to end")
    second.popen.terminate()
    second.popen.wait()
    assert ended(enqueue()).state == "done"
    assert_resumed_and_ended_once(job_id)


def test_sigterm_hands_the_job_over_and_a_waiting_command_brings_its_own_worker(start_worker):
    first = start_worker()
    job_id, _, release = held_job()
    first.popen.terminate()

    assert first.popen.wait() == 0
    assert job_record(job_id).state == "queued"
    assert living() == []

    release()
    assert wait(job_id) == {"resumed": True}
    with pytest.raises(Refusal, match="unexpected error"):
        wait(enqueue("no_such_kind"))
    local_worker.stop_temporary()
    assert living() == []


def test_serve_replaces_its_killed_worker_and_leaves_none_behind_when_killed_itself(probes):
    with Server() as server:
        (first,) = until(living, "the server's worker")
        os.kill(first.pid, signal.SIGKILL)
        assert ended(enqueue()).state == "done"

        (second,) = [psutil.Process(worker.pid) for worker in living() if worker.id != first.id]
        server.popen.kill()
        until(lambda: gone(second), "the worker to stop")


def test_a_worker_refuses_a_device_that_is_not_there_and_spoils_no_job(probes):
    job_id = enqueue()
    with Process("worker", "--device", "cuda:99") as worker:
        assert worker.popen.wait() == 1
        assert "Error: The device cuda:99 cannot be used" in worker.log.read_text()
    assert living() == []
    assert (job_record(job_id).state, job_record(job_id).attempt) == ("queued", 1)


def test_a_worker_and_a_server_that_start_while_postgres_is_away_wait_for_it(probes, crashable):
    with using(CONCEPTLOOP_DATABASE_URL=crashable.new_database(), CONCEPTLOOP_TAKEOVER_SECONDS=60):
        job_id = enqueue()
        crashable.stop()
        with Process("worker") as worker, Process("serve", "--no-worker", "--port=0") as server:
            try:
                worker.wait_for("not answering")
                server.wait_for("not answering")
            finally:
                crashable.start()
            server.wait_for("Conceptloop is running")
            assert ended(job_id).state == "done"


def test_a_worker_outlasts_a_restart_of_postgres_in_the_middle_of_its_start(probes, crashable):
    with using(CONCEPTLOOP_DATABASE_URL=crashable.new_database(), CONCEPTLOOP_TAKEOVER_SECONDS=60):
        job_id = enqueue()
        with transaction() as db:  # the queue's launch gets this far, and then waits for the lock
            db.execute(text("LOCK dbos.dbos_migrations"))
            with Process("worker") as worker:
                blocked = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
                until(lambda: db.scalar(blocked), "the worker to be starting its queue")
                crashable.stop()
                db.invalidate()
                crashable.start()
                worker.wait_for("worker ready")
                assert ended(job_id).state == "done"


def test_a_worker_deletes_the_queues_spent_tickets_after_a_day(start_worker):
    first = start_worker()
    for _ in range(2):
        ended(enqueue(quick=True))
    table = "dbos.workflow_status" if settings().database_url else "workflow_status"

    def spent():
        with transaction() as db:
            return db.scalars(text(f"SELECT priority FROM {table} WHERE status = 'SUCCESS'")).all()

    until(lambda: len(spent()) == 2, "both tickets to be spent")
    first.popen.terminate()
    with transaction() as db:  # a ticket's priority is its job's id
        db.execute(text(f"UPDATE {table} SET completed_at = completed_at - 90000000 WHERE priority = 1"))
    start_worker()
    until(lambda: spent() == [2], "the old ticket to go")
    assert job_record(1).state == "done"


@pytest.mark.parametrize(("silent_for", "started"), [(None, 1), (0, 0), (3600, 1)])
def test_a_command_starts_its_worker_before_its_imports_unless_one_is_alive(
    home, monkeypatch, silent_for, started
):
    starts = []
    monkeypatch.setattr(local_worker, "start_temporary", starts.append)
    if silent_for is not None:
        with transaction() as db:
            seen_at = now() - timedelta(seconds=silent_for)
            db.add(Worker(id="a", host="rack", pid=1, device="cpu", seen_at=seen_at))
    local_worker.head_start()
    assert len(starts) == (0 if settings().database_url else started)
