"""Repair a run's teacher, score the student, and check it."""

import copy
import platform
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from importlib.metadata import version

import numpy as np
import torch
from sqlalchemy import select

from conceptloop.app.database import transaction
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Concept
from conceptloop.app.runs.records import Cut, Outcome, Run
from conceptloop.app.runs.service import judge_again
from conceptloop.check.splits import Splits
from conceptloop.loop import retrain
from conceptloop.models.spec import ModelSpec
from conceptloop.ratings.guidance import Guidance
from conceptloop.repair.options import Epoch
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict
from conceptloop.worker.context import JobContext
from conceptloop.worker.gallery import Painter
from conceptloop.worker.loading import (
    ImageRow,
    load_classifier,
    load_dataset,
    new_classifier,
    project_images,
    store_model,
)
from conceptloop.worker.masks import concept_masks

_SPLITS = ("train", "val", "test", "challenge")
_CUT = 500  # pictures on which thresholds are tried
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PACKAGES = ("conceptloop", "torch", "torchvision", "timm", "numpy", "pillow")


@dataclass(frozen=True)
class _Inputs:
    run: Run
    images: list[ImageRow]
    concepts: list[Concept]  # in the order of the run's decisions
    sample: list[int]  # the ids of the images that the review's figures come from


def run(job: JobContext) -> None:
    job.progress(0, "Loading the model")
    inputs = _read(job)
    record, images, project = inputs.run, inputs.images, inputs.run.project
    teacher = load_classifier(record.teacher, job.device)
    student, spec = _student(record, teacher, job.device)
    # This takes no time or most of it, so it stays off the bar, from which the time left is estimated.
    masks = concept_masks(
        job,
        project,
        images,
        inputs.concepts,
        lambda done: job.progress(0, f"Outlining the concepts: {done:.0%}"),
    )
    data = load_dataset(project, images).with_masks(masks)
    splits = np.array(["" if image.lookalike else image.split for image in images])
    rows = {split: np.flatnonzero(splits == split) for split in _SPLITS}
    train, val, test, challenge = (data.take(rows[split]).held() for split in _SPLITS)
    epochs = record.epochs

    job.progress(0, "Preparing the training")
    repaired, assessed = retrain(
        teacher,
        student,
        Splits(train, val, test, challenge or None),
        _guidance(record.decisions),
        record.options,
        scored=data.take(np.flatnonzero(np.isin([image.id for image in images], inputs.sample))),
        resume=job.load_checkpoint(),
        on_epoch=partial(_record_epoch, job, record.id, epochs),
        steps=lambda message: lambda done: job.progress(0.98 * done, message),
    )
    checked, kept = assessed.checked, repaired.score
    outcome = Outcome(
        used=replace(repaired.options, epochs=len(epochs)),
        teacher_importance=_by_concept(assessed.importance_before, record.decisions),
        student_importance=_by_concept(assessed.importance_after, record.decisions),
        ias_before=assessed.ias_before,
        ias_after=assessed.ias_after,
        validation=kept.accuracy,
        merit=kept.merit,
        cuts=_cuts(student, val) if len(project.classes) == 2 and len(val) else [],
        images={split: len(own) for split, own in rows.items()},
        data_sha256=_fingerprint(images),
        versions={"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        device=str(student.device),
    )
    job.progress(0.98, "Drawing pictures")
    gallery = Painter(job, project, images, data).gallery(
        record.decisions, inputs.concepts, checked, rows["test"], teacher, student
    )
    model = store_model(project, student, spec, record.teacher)
    with job.finish() as db:
        done = db.get_one(Run, record.id)
        done.student, done.outcome, done.evidence, done.gallery = model, outcome, checked.evidence, gallery
        judge_again(done)
        job.result = {"run_id": done.number, "verdict": done.verdict}


def _read(job: JobContext) -> _Inputs:
    with transaction() as db:
        record = db.scalars(select(Run).where(Run.job_id == job.id)).one()
        db.refresh(record, ["project", "teacher", "decisions"])  # they are read after the session ends
        return _Inputs(
            record,
            project_images(db, record.project_id, last_image_id=record.last_image_id),
            [db.get_one(Concept, decision.concept_id) for decision in record.decisions],
            record.extraction.sample,
        )


def _student(record: Run, teacher: Classifier, device: str) -> tuple[Classifier, ModelSpec]:
    if record.new_model is None:
        return copy.deepcopy(teacher), record.teacher.spec
    torch.manual_seed(record.options.seed)
    student, spec = new_classifier(
        record.teacher, record.new_model.arch, pretrained=record.new_model.pretrained, device=device
    )
    check_trainable(student, spec.size)
    return student, spec


def _guidance(decisions: list[Decision]) -> Guidance:
    value = {decision.concept_id: value for value, decision in enumerate(decisions, 1)}
    return Guidance(
        ratings={value[d.concept_id]: d.importance for d in decisions if d.importance is not None},
        fine=[value[d.concept_id] for d in decisions if d.fine],
        halos={value[d.concept_id]: value[d.surrounds_id] for d in decisions if d.surrounds_id in value},
        effects={value[d.concept_id]: d.effect.value for d in decisions if d.effect and not d.earlier},
        conditions={value[d.concept_id]: d.condition for d in decisions if d.condition},
    )


def _record_epoch(
    job: JobContext, run_id: int, epochs: list[Epoch], epoch: Epoch, checkpoint: bytes | None
) -> None:
    epochs[epoch.number - 1 :] = [epoch]  # a resumed run goes over the epochs after its checkpoint again
    with job.transaction() as db:
        db.get_one(Run, run_id).epochs = list(epochs)
    if checkpoint:
        job.save_checkpoint(checkpoint)


def _by_concept(by_value: dict[int, float], decisions: list[Decision]) -> dict[int, float]:
    return {decision.concept_id: by_value.get(value, 0.0) for value, decision in enumerate(decisions, 1)}


def _cuts(student: Classifier, val: Dataset) -> list[Cut]:
    val = val.sample(_CUT)
    chances = torch.from_numpy(predict(student, val)).softmax(1)[:, 1].numpy()

    def count(labels: np.ndarray) -> list[int]:
        return np.bincount(labels, minlength=2).tolist()

    return [
        Cut(cut, count(val.labels[(chances >= cut) != val.labels]), count(val.labels)) for cut in _THRESHOLDS
    ]


def _fingerprint(images: list[ImageRow]) -> str:
    """Of the files' contents, classes and splits: their names and order do not change it."""
    lines = sorted(f"{image.sha256} {image.label} {image.split}\n" for image in images)
    return sha256("".join(lines).encode()).hexdigest()
