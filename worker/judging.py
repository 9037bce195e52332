"""What the jobs that end in a verdict share: their frozen input, and storing what the check found."""

import platform
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.runs.held_out import needs_lookalikes
from conceptloop.app.runs.judging import judge_again
from conceptloop.app.runs.records import Gallery, Judged, Seen
from conceptloop.check.checking import Checked
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import Judgement
from conceptloop.ratings.guidance import Guidance
from conceptloop.runtime.data import Dataset
from conceptloop.worker.context import JobContext
from conceptloop.worker.loading import ImageRow, load_dataset, project_images
from conceptloop.worker.masks import concept_masks

_SPLITS = ("train", "val", "test", "challenge")
_PACKAGES = ("conceptloop", "torch", "torchvision", "timm", "numpy", "pillow")


class Inputs:
    """Read inside a transaction. `load` then gives the pictures, outside of it."""

    def __init__(self, db: Session, record: Judged, decisions: list[Decision] | None = None) -> None:
        self.project, self.teacher, self.decisions = (
            record.project,
            record.teacher,
            decisions or record.decisions,
        )
        self.images = project_images(db, record.project_id, last_image_id=record.last_image_id)
        self.concepts = [db.get_one(Concept, decision.concept_id) for decision in self.decisions]
        self._reviewed = set(
            db.scalars(select(Extraction.id).where(Extraction.model_id == record.teacher_id))
        )

    def guidance(self) -> Guidance:
        numbered = list(enumerate(self.decisions, 1))
        places = {decision.concept_id: concept for concept, decision in numbered}
        return Guidance(
            ratings={concept: d.importance for concept, d in numbered if d.importance is not None},
            fine=[concept for concept, d in numbered if d.fine],
            halos={concept: places[d.surrounds_id] for concept, d in numbered if d.surrounds_id in places},
            # The check need not find an effect that the review measured on another model.
            effects={
                places[record.id]: record.finding.effect.value
                for record in self.concepts
                if record.extraction_id in self._reviewed
            },
            areas={places[record.id]: record.finding.area for record in self.concepts},
            conditions={concept: d.condition for concept, d in numbered if d.condition},
        )

    def load(self, job: JobContext) -> "Loaded":
        # This takes no time or most of it, so it stays off the bar, from which the time left is estimated.
        def report(done: float) -> None:
            job.progress(0, f"Outlining the concepts: {done:.0%}")

        masks = concept_masks(job, self.project, self.images, self.concepts, report)
        others = Counter(
            image.label for image in self.images if image.split == "test" and not image.lookalike
        )

        def use(image: ImageRow) -> str:
            left_out = image.split == "test" and image.lookalike and not needs_lookalikes(others[image.label])
            return "lookalikes" if left_out else image.split

        uses = np.array([use(image) for image in self.images])
        rows = {name: np.flatnonzero(uses == name) for name in (*_SPLITS, "lookalikes")}
        return Loaded(self.images, load_dataset(self.project, self.images).with_masks(masks), rows)


@dataclass(frozen=True)
class Loaded:
    images: list[ImageRow]
    data: Dataset  # of `images`, row for row, with the record's masks
    rows: dict[str, np.ndarray]  # by split

    def splits(self, *, training: bool) -> Splits:
        """Pictures that are read many times are held in memory."""
        train, val, test, challenge = (self.data.take(self.rows[split]) for split in _SPLITS)
        if training:
            train, val = train.held(), val.held()
        return Splits(train, val, test.held(), challenge or None)

    def provenance(self, device: object) -> dict[str, Any]:
        # Of the files' contents, classes and splits: their names and order do not change it.
        lines = sorted(f"{image.sha256} {image.label} {image.split}\n" for image in self.images)
        return {
            "images": {split: len(rows) for split, rows in self.rows.items()},
            "data_sha256": sha256("".join(lines).encode()).hexdigest(),
            "versions": {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            "device": str(device),
        }

    def keep(self, record: Judged, checked: Checked, gallery: Gallery) -> Judgement:
        """Call it inside the transaction that finishes the job."""
        images = [self.images[row] for row in (*self.rows["test"][checked.rows], *self.rows["challenge"])]
        record.seen = [
            Seen(image.id, image.path, image.lookalike and image.split == "test") for image in images
        ]
        record.evidence, record.gallery = checked.evidence, gallery
        return judge_again(record)
