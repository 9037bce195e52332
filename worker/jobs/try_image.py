"""Both models' predictions for one new photo, and the concepts in it."""

import uuid
from typing import Any

import numpy as np
from scipy.special import softmax

from conceptloop.app import storage
from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.pictures import png, sharp_view
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.projects.trials import trial_key
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs.records import Run
from conceptloop.images.decode import decode
from conceptloop.images.kinds import Unreadable
from conceptloop.runtime.data import Dataset, predict
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import load_classifier
from conceptloop.worker.masks import regions_in


def run(job: JobContext, folder: str, file: str, run_id: int | None) -> None:
    job.progress(0.1, "Looking at the photo")
    with transaction() as db:
        project = db.get_one(Project, job.project_id)
        extraction = newest_extraction(db, project)
        repair = db.get_one(Run, run_id) if run_id else None
        student = repair.student if repair else None
    original, framing = storage.get(trial_key(project, folder, "photo")), project.teacher.spec.framing
    try:
        picture = decode(original, window=framing.known_window, max_pixels=limits().pixels).picture(framing)
    except Unreadable as reason:
        raise Refusal(f"“{file}” {reason}.") from None
    data = Dataset(picture[None], np.zeros(1, np.int64))

    predictions = [{"model": "teacher", "run_id": None} | _predict(job, project.teacher, data, 0.5)]
    if repair and student:
        predictions.append(
            {"model": "student", "run_id": repair.number} | _predict(job, student, data, repair.threshold)
        )
    found = regions_in(job, project, extraction, data) if extraction else []
    seen = [
        (concept, pixels[0])
        for concept, pixels in found
        if pixels.mean() > concept.mask_set.specks.get(concept.value, 0)
    ]
    seen.sort(key=lambda pair: -pair[0].finding.effect.value)

    results = f"{folder}/{uuid.uuid4().hex}"
    files = {"picture.png": png(picture), "original.jpg": sharp_view(project, original)}
    files |= {f"{concept.id}.png": png(pixels.astype(np.uint8)) for concept, pixels in seen}
    for name, content in files.items():
        storage.put(trial_key(project, results, name), content)
    regions = [
        {"concept_id": concept.id, "name": concept.title, "area": float(pixels.mean())}
        for concept, pixels in seen
    ]
    with job.finish():
        job.result = {"folder": results, "predictions": predictions, "regions": regions}


def _predict(job: JobContext, model: Model, data: Dataset, threshold: float) -> dict[str, Any]:
    logits = predict(load_classifier(model, job.device), data)[0]
    chances = softmax(logits.astype(np.float64))
    label = chances[1] >= threshold if len(chances) == 2 else chances.argmax()
    return {
        "label": int(label),
        "logits": logits.tolist(),
        "chances": chances.tolist(),
        "threshold": threshold,
    }
