import shutil
from pathlib import Path

import pytest

from tests.support.clients import client_of, run_jobs
from tests.support.homes import using
from tests.support.runs import API

RUN = f"{API}/runs/1"


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """Version 0.1 finished and signed run 1, and left run 2 waiting."""
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)  # where its architecture is named from
    shutil.unpack_archive(root / "tests/operations/stored-home.zip", tmp_path)
    with using(CONCEPTLOOP_HOME=tmp_path):
        client = client_of()
        client.post(f"/api/jobs/{client.get(f'{API}/runs/2').json()['job_id']}/cancel")
        yield client


def test_an_old_run_shows_its_figures_and_says_how_it_was_judged(upgraded):
    results = upgraded.get(f"{RUN}/results").json()
    assert results["run"]["old_rule"]
    assert {group["edit"] for group in results["groups"]} >= {"untouched", "erased", "added", "control"}
    assert [cost["total"] for cost in results["costs"]] == upgraded.get(API).json()["counts"]["test"]
    assert f"“{results['run']['flags'][0]['name']}” changed" in results["sentence"]
    for page in ("runs", "runs/1", "runs/1/report", "models"):
        assert "y the old rule" in upgraded.get(f"/projects/1/{page}").text


def test_an_old_run_is_checked_again_with_the_same_weights_but_never_under_a_signature(upgraded):
    assert upgraded.post(f"{RUN}/check-again").status_code == 409
    before = upgraded.delete(f"{RUN}/sign-off").json()
    assert upgraded.patch(RUN, json={"budget": 0.5}).status_code == 409
    assert len({upgraded.post(f"{RUN}/check-again").json()["id"] for _ in range(2)}) == 1
    assert upgraded.put(f"{RUN}/sign-off", json={}).status_code == 409
    assert [job.kind for job in run_jobs()] == ["recheck"]
    after = upgraded.get(RUN).json()
    assert (after["old_rule"], after["student_id"]) == (False, before["student_id"])
    assert all(flag["status"] for flag in after["flags"])
    assert "old rule" not in upgraded.get("/projects/1/runs/1").text
    assert upgraded.patch(RUN, json={"budget": 0.5}).is_success
