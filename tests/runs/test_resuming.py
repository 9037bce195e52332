from conceptloop.app.database import transaction
from conceptloop.app.errors import Unavailable
from conceptloop.app.runs.records import Run
from conceptloop.worker.context import JobContext
from tests.support.clients import run_jobs
from tests.support.runs import API, QUICK


def test_a_run_that_is_cut_off_ends_with_the_weights_and_curves_of_an_unbroken_one(after_run, monkeypatch):
    save = JobContext.save_checkpoint

    def save_and_break(job, checkpoint):
        save(job, checkpoint)
        monkeypatch.setattr(JobContext, "save_checkpoint", save)
        raise Unavailable("The storage is away.")

    monkeypatch.setattr(JobContext, "save_checkpoint", save_and_break)
    after_run.post(f"{API}/runs", json=QUICK)
    assert [job.state for job in run_jobs()] == ["queued", "done"]
    with transaction() as db:
        unbroken, resumed = db.get(Run, 1), db.get(Run, 2)
        assert resumed.student.sha256 == unbroken.student.sha256
        assert resumed.epochs == unbroken.epochs
        assert resumed.outcome.data_sha256 == unbroken.outcome.data_sha256
