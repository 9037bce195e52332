"""The gate: hold one model against a project's flags."""

from dataclasses import replace

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.database import lock, transaction
from conceptloop.app.gate.records import Check
from conceptloop.app.gate.service import ruling_of
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.pictures import original
from conceptloop.app.projects.records import Model
from conceptloop.app.runs.judging import threshold_of
from conceptloop.app.runs.records import Provenance
from conceptloop.check.checking import check
from conceptloop.check.splits import Splits
from conceptloop.images.decode import decode
from conceptloop.images.framing import Framing
from conceptloop.runtime.data import Dataset
from conceptloop.worker import importing
from conceptloop.worker.context import JobContext
from conceptloop.worker.gallery import Painter
from conceptloop.worker.judging import Inputs, Loaded
from conceptloop.worker.loading import ImageRow, load_classifier, store_model
from conceptloop.worker.teacher import load_version


def run(job: JobContext) -> None:
    job.progress(0, "Loading the models")
    with transaction() as db:
        record = db.scalars(select(Check).where(Check.job_id == job.id)).one()
        inputs, model = Inputs(db, record), record.student
    project, brought, notes = inputs.project, record.brought, []
    teacher = load_classifier(inputs.teacher, job.device)
    if brought:
        version = load_version(project, brought.source, brought.choices, job.device)
        student, spec = version.model, version.spec
        notes = [*version.notes, *([version.advice.cause] if version.advice else [])]
    else:
        assert model
        student, spec = teacher if record.alone else load_classifier(model, job.device), model.spec

    loaded = inputs.load(job)
    splits = loaded.splits(training=False)
    checked = check(
        *(teacher, student, splits, inputs.guidance()),
        resized=_resized(splits, loaded, project.teacher.spec.framing, spec.framing),
        effects=False,
        progress=lambda done: job.progress(0.95 * done, "Checking the model"),
    )
    job.progress(0.95, "Drawing pictures")
    gallery = Painter(job, inputs, loaded).gallery(checked)
    model = model or store_model(project, student, spec, project.teacher)
    with job.finish() as db:
        done, spare = db.get_one(Check, record.id), []
        if brought:
            spare = _adopt(db, done, model) + importing.release_uploads(db, brought.source)
        done.notes, done.outcome = notes, Provenance(**loaded.provenance(student.device))
        done.ruling = ruling_of(loaded.keep(done, checked, gallery))
        job.result = {"check_id": done.number, "ruling": done.ruling}
    importing.discard(spare)


def _same(one: Model, other: Model) -> bool:
    """The same weights, fed alike."""

    def feeding(model: Model) -> object:
        spec = model.spec
        return model.sha256, spec.name, spec.activation, spec.framing, spec.mean, spec.std, spec.order

    return feeding(one) == feeding(other)


def _adopt(db: Session, record: Check, model: Model) -> list[str]:
    """Weights that the project has already do not become another version. Gives the files that can go."""
    lock(db, record.project)
    twins = select(Model).where(Model.project_id == record.project_id, Model.sha256 == model.sha256)
    known = next((twin for twin in db.scalars(twins.order_by(Model.id)) if _same(twin, model)), None)
    if known and record.brought and record.brought.threshold is None:
        record.threshold = threshold_of(db, known.id)
    record.student = known or model
    db.flush()
    if record.alone:
        record.teacher_threshold = record.threshold
    return [model.weights_key.rpartition("/")[0]] if known else []


def _resized(splits: Splits, loaded: Loaded, ours: Framing, theirs: Framing) -> Splits | None:
    """A model of another input size gets the originals at that size, with the crop that the masks have."""
    scale = theirs.size[0] / ours.size[0]
    if theirs.size == ours.size or (ours.resize and round(scale * ours.size[1]) != theirs.size[1]):
        return None
    resize = ours.resize and round(scale * ours.resize)
    framing = replace(theirs, resize=resize, window=theirs.window or ours.window)

    def at_size(split: str) -> Dataset:
        rows = loaded.rows[split]
        return Dataset(_Originals([loaded.images[row] for row in rows], framing), loaded.data.labels[rows])

    return replace(splits, test=at_size("test"), challenge=at_size("challenge") or None)


class _Originals:
    """Decodes each of the few images that the check asks for once."""

    def __init__(self, images: list[ImageRow], framing: Framing) -> None:
        self._images, self._framing = images, framing
        self._decoded: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        for row in set(rows.tolist()) - self._decoded.keys():
            data = original(self._images[row])
            photo = decode(data, window=self._framing.known_window, max_pixels=limits().pixels)
            self._decoded[row] = photo.picture(self._framing)
        return np.stack([self._decoded[row] for row in rows.tolist()])
