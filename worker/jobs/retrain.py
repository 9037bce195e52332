"""Repair a run's teacher, score the student, and check it."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sqlalchemy import select

from conceptloop.app.database import transaction
from conceptloop.app.review.decisions import Decision
from conceptloop.app.runs.records import Cut, Outcome, Run
from conceptloop.check.sitting import answers
from conceptloop.loop import retrain
from conceptloop.models.spec import ModelSpec
from conceptloop.repair.options import Epoch
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict
from conceptloop.worker.context import JobContext
from conceptloop.worker.gallery import Painter
from conceptloop.worker.judging import Inputs
from conceptloop.worker.loading import load_classifier, new_classifier, store_model

_CUT = 500  # pictures on which thresholds are tried
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


def run(job: JobContext) -> None:
    job.progress(0, "Loading the model")
    with transaction() as db:
        record = db.scalars(select(Run).where(Run.job_id == job.id)).one()
        inputs, sample = Inputs(db, record), record.extraction.sample
    teacher = load_classifier(record.teacher, job.device)
    student, spec = _student(record, teacher, job.device)
    loaded, epochs = inputs.load(job), record.epochs
    splits = loaded.splits(training=True)

    job.progress(0, "Preparing the training")
    repaired, assessed = retrain(
        *(teacher, student, splits, inputs.guidance(), record.options),
        scored=loaded.data.take(np.flatnonzero(np.isin([image.id for image in inputs.images], sample))),
        resume=job.load_checkpoint(),
        on_epoch=partial(_record_epoch, job, record.id, epochs),
        steps=lambda message: lambda done: job.progress(0.98 * done, message),
    )
    chances = _chances(student, splits.val) if len(inputs.project.classes) == 2 and len(splits.val) else []
    outcome = Outcome(
        **loaded.provenance(student.device),
        used=replace(repaired.options, epochs=len(epochs)),
        teacher_importance=_by_id(assessed.importance_before, record.decisions),
        student_importance=_by_id(assessed.importance_after, record.decisions),
        ias_before=assessed.ias_before,
        ias_after=assessed.ias_after,
        validation=repaired.score.accuracy,
        merit=repaired.score.merit,
        cuts=[Cut.at(threshold, chances) for threshold in _THRESHOLDS if chances],
        chances=chances,
    )
    job.progress(0.98, "Drawing pictures")
    gallery = Painter(job, inputs, loaded).gallery(assessed.checked, (teacher, student))
    model = store_model(inputs.project, student, spec, record.teacher)
    with job.finish() as db:
        done = db.get_one(Run, record.id)
        done.student, done.outcome = model, outcome
        if repaired.kept_old:
            done.epochs = [replace(epoch, kept=False) for epoch in epochs]
        job.result = {"run_id": done.number, "verdict": loaded.keep(done, assessed.checked, gallery).verdict}


def _student(record: Run, teacher: Classifier, device: str) -> tuple[Classifier, ModelSpec]:
    if record.new_model is None:
        return copy.deepcopy(teacher), record.teacher.spec
    torch.manual_seed(record.options.seed)
    student, spec = new_classifier(
        record.teacher, record.new_model.arch, pretrained=record.new_model.pretrained, device=device
    )
    check_trainable(student, spec.size)
    return student, spec


def _record_epoch(
    job: JobContext, run_id: int, epochs: list[Epoch], epoch: Epoch, checkpoint: bytes | None
) -> None:
    epochs[epoch.number - 1 :] = [epoch]  # a resumed run goes over the epochs after its checkpoint again
    with job.transaction() as db:
        db.get_one(Run, run_id).epochs = list(epochs)
    if checkpoint:
        job.save_checkpoint(checkpoint)


def _by_id(importance: dict[int, float], decisions: list[Decision]) -> dict[int, float]:
    return {each.concept_id: importance.get(concept, 0.0) for concept, each in enumerate(decisions, 1)}


def _chances(student: Classifier, val: Dataset) -> list[list[float]]:
    val = val.sample(_CUT)
    chances = np.array(answers(torch.from_numpy(predict(student, val))).chances)
    return [chances[val.labels == label].tolist() for label in (0, 1)]
