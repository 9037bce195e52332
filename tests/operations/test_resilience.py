"""Real servers, workers and training, under load and under `kill -9`."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from safetensors.numpy import load

from benchmarks.services import until
from tests.support.clients import new_user
from tests.support.homes import using
from tests.support.jobs import ended, job_log, job_record
from tests.support.live import Server
from tests.support.runs import API, QUICK, retrain


def test_after_kill_9_of_server_and_worker_nothing_is_lost_and_the_weights_are_the_same(flagged):
    options = QUICK | {"epochs": 8}
    unbroken = retrain(flagged, **options)

    with using(CONCEPTLOOP_TAKEOVER_SECONDS=5, CONCEPTLOOP_DEVICE="cpu"):
        with Server() as first, first.client() as client:
            run = client.post(f"{API}/runs", json=options).json()
            client.post(
                f"{API}/concepts/2/ratings", json={"answer": "fine", "comment": "kept"}
            ).raise_for_status()
            until(lambda: job_record(run["job_id"]).checkpoint_key, "a checkpoint")
            (worker,) = psutil.Process(first.popen.pid).children()
            os.kill(worker.pid, signal.SIGKILL)
            first.popen.kill()
        assert job_record(run["job_id"]).state == "running"

        with Server() as second, second.client() as client:
            assert ended(run["job_id"]).state == "done"
            assert "kept" in client.get(f"{API}/review").text
            weights = [
                client.get(f"{API}/runs/{one['id']}/weights").raise_for_status() for one in (unbroken, run)
            ]

    assert "Going on from the last checkpoint" in job_log(run["job_id"])
    first_weights, second_weights = (load(response.content) for response in weights)
    assert all((first_weights[name] == second_weights[name]).all() for name in first_weights)


def test_fifty_reviewers_at_once_during_a_retraining_get_no_error(flagged):
    reviewers = [new_user(f"Reviewer {number}", project_id=1) for number in range(50)]
    concepts = [concept["id"] for concept in flagged.get(f"{API}/review").json()["concepts"]][:3]

    def review(client):
        with client:
            answers = [client.get("/projects/1/review")]
            for concept in concepts:
                answers.append(client.get(f"{API}/images/{concept}/picture"))
                answers.append(client.post(f"{API}/concepts/{concept}/ratings", json={"answer": 0.5}))
        return [answer.status_code for answer in answers]

    with Server() as live, ThreadPoolExecutor(50) as pool:
        clients = [live.client(reviewer) for reviewer in reviewers]
        # A new model trains for all of its epochs, so this outlasts the reviewers.
        job_id = flagged.post(f"{API}/runs", json={"setting": "new", "epochs": 500}).json()["job_id"]
        until(lambda: job_record(job_id).checkpoint_key, "the training to be under way")
        statuses = [status for answers in pool.map(review, clients) for status in answers]
        job = job_record(job_id)

    assert set(statuses) == {200}
    assert (job.state, job.attempt) == ("running", 1)
    progress = flagged.get(f"{API}/agreement").json()["reviewers"]
    assert [one["answered"] for one in progress if one["name"] != "admin"] == [len(concepts)] * 50


@pytest.mark.slow
def test_a_short_fault_run_breaks_no_promise(postgres):
    command = [sys.executable, "-m", "benchmarks.faults", "--faults=9", "--takeover=8"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    figures = json.loads(result.stdout)
    assert len(figures["faults"]) == 9 and figures["takeovers"] == 2 and figures["ratings acknowledged"] > 0
    assert figures["backups written"] > 0
