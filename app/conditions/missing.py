"""The photos that a repair of a column or group lacks, by what the project holds now."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from conceptloop.app.conditions.columns import matching
from conceptloop.app.conditions.sentences import gap_sentences
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.records import Extraction
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import Gap, gaps


@dataclass(frozen=True)
class Missing:
    concept_id: int
    name: str
    sentences: list[str]
    address: str  # of the page on which they can be added


def missing_photos(db: Session, extraction: Extraction) -> list[Missing]:
    """For the flagged conditions. No edit can stand in for these photos."""
    project, found = db.get_one(Project, extraction.project_id), []
    for decision in decisions(db, extraction):
        if (
            decision.flagged
            and (condition := decision.condition)
            and (empty := gaps_now(db, project, condition))
        ):
            sentences, concept = gap_sentences(condition, empty, project.classes), decision.concept_id
            found.append(
                Missing(concept, decision.name, sentences, f"/projects/{project.id}/concepts/{concept}/pool")
            )
    return found


def gaps_now(db: Session, project: Project, condition: Condition) -> list[Gap]:
    """A probe has none: its repair edits the photos that there are."""
    if condition.probe or not gaps(condition.counts):
        return []
    cell = case(*((matching(condition.title, name), at) for at, name in enumerate(condition.cell_names)))
    placed = (
        select(Image.label, cell.label("cell")).where(Image.of(project.id), Image.split == "train").subquery()
    )
    counts = np.zeros((len(project.classes), len(condition.cell_names)), int)
    known = select(placed, func.count()).where(placed.c.cell.is_not(None)).group_by(*placed.c)
    for label, place, count in db.execute(known):
        counts[label, place] = count
    # While an extraction is still noting the photos' groups, its own sample knows more.
    return gaps(counts if counts.any() else condition.counts)
