"""Which held-out images the check uses."""

from collections import Counter

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Image, Project
from conceptloop.thresholds import THRESHOLDS


def needs_lookalikes(others: int) -> bool:
    """A near copy of a training image flatters any model's accuracy, so it stays out of the check.

    Edits show reliance on it all the same, so a class with too few `others` is checked on all its images.
    """
    return others < THRESHOLDS.fewest


def held_out_counts(db: Session, project: Project) -> list[int]:
    """For each class."""
    query = select(Image.label, Image.lookalike, func.count()).where(
        Image.of(project.id), Image.split == "test"
    )
    found = db.execute(query.group_by(Image.label, Image.lookalike))
    counts = Counter({(label, lookalike): count for label, lookalike, count in found})
    return [
        counts[label, False] + counts[label, True] * needs_lookalikes(counts[label, False])
        for label in range(len(project.classes))
    ]
