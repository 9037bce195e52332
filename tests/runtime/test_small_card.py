"""The loop's jobs, and the Workers page, on a GPU that is too small or cannot be used."""

import torch

from conceptloop.app.database import now, transaction
from conceptloop.app.jobs.records import Worker
from conceptloop.runtime.classifier import Classifier
from tests.support.clients import client_of, run_jobs
from tests.support.runs import API, QUICK


def test_retraining_and_extraction_finish_on_a_card_that_holds_twelve_pictures(flagged, monkeypatch):
    real, refused = Classifier.outputs, []

    def outputs(model, pictures):
        if len(pictures) > 12:
            refused.append(len(pictures))
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(model, pictures)

    monkeypatch.setattr(Classifier, "outputs", outputs)
    for address, body in (("runs", QUICK), ("extractions", {})):
        refused.clear()
        flagged.post(f"{API}/{address}", json=body).raise_for_status()
        assert {(job.state, job.attempt) for job in run_jobs()} == {("done", 1)} and refused


def test_the_workers_page_says_why_a_gpu_goes_unused(home):
    warning = "This worker runs on the CPU, not on its GPU."
    with transaction() as db:
        db.add(Worker(id="a", host="rack", pid=1, device="cpu", warning=warning, seen_at=now()))
    assert warning in client_of().get("/workers").text
    assert client_of().get("/api/workers").json()[0]["warning"] == warning
