"""Give a run that version 0.1 judged the present check. Its weights, answers and images stay."""

from conceptloop.app.database import lock, transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.review.decisions import layered
from conceptloop.app.review.records import Concept
from conceptloop.app.runs.judging import once_finished
from conceptloop.app.runs.records import Run
from conceptloop.check.checking import check
from conceptloop.worker.context import JobContext
from conceptloop.worker.gallery import Painter
from conceptloop.worker.judging import Inputs
from conceptloop.worker.loading import load_classifier


def run(job: JobContext, run_id: int) -> None:
    job.progress(0, "Loading the models")
    with transaction() as db:
        record = db.get_one(Run, run_id)
        areas = {
            each.concept_id: db.get_one(Concept, each.concept_id).finding.area for each in record.decisions
        }
        inputs, model = (
            Inputs(db, record, layered(record.decisions, areas)),
            once_finished(record, record.student),
        )
    teacher, student = load_classifier(inputs.teacher, job.device), load_classifier(model, job.device)
    loaded = inputs.load(job)
    checked = check(
        *(teacher, student, loaded.splits(training=False), inputs.guidance()),
        progress=lambda done: job.progress(0.95 * done, "Checking the new model"),
    )
    job.progress(0.95, "Drawing pictures")
    gallery = Painter(job, inputs, loaded).gallery(checked, (teacher, student))
    with job.finish() as db:
        lock(db, done := db.get_one(Run, run_id))
        if done.signed_at:  # while this job was cancelled or had failed
            raise Refusal("The run has been signed off since. Withdraw the sign-off, then try again.")
        done.decisions, done.old_rule = inputs.decisions, False
        job.result = {"run_id": done.number, "verdict": loaded.keep(done, checked, gallery).verdict}
