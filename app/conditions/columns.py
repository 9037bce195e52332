"""The photos with one value of a column, or in one of the groups that were found."""

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Text, exists, func, type_coerce
from sqlalchemy.orm import Session

from conceptloop.app.conditions.records import Backdrop
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review.service import active_concepts, newest_extraction
from conceptloop.conditions.condition import GROUPS


def choices(db: Session, project: Project) -> dict[str, list[str]]:
    """The columns that became conditions, with their values."""
    extraction = newest_extraction(db, project)
    conditions = (
        [concept.finding.condition for concept in active_concepts(db, extraction)] if extraction else []
    )
    return {
        condition.title: condition.cell_names for condition in conditions if condition and not condition.probe
    }


def matching(column: str, value: str) -> ColumnElement[bool]:
    # The two databases share no JSON operator, and SQLite's LIKE ignores case.
    stored, pair = type_coerce(Image.columns, Text), to_json({column: value}).decode()[1:-1]
    found = func.replace(stored, pair, "") != stored
    if column != GROUPS:
        return found
    return found | exists().where(
        Backdrop.project_id == Image.project_id, Backdrop.sha256 == Image.sha256, Backdrop.name == value
    )
