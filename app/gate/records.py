"""A check: one model held against the project's flags, with no review and no training."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from conceptloop.app.database import Base, Json
from conceptloop.app.projects.requests import Choices, Source
from conceptloop.app.runs.records import Judged, Provenance

Ruling = Literal["passes", "fails", "unknown"]


@dataclass(frozen=True)
class Brought:
    """Weights from outside the project."""

    name: str
    source: Source
    choices: Choices
    threshold: float | None  # None leaves a model that the project knows its own, and gives a new one 0.5


class Check(Judged, Base):
    """Its teacher is the model on which the flags were raised, and its student the one that is checked."""

    __tablename__ = "checks"
    __table_args__ = (Index("ix_checks_number", "project_id", "number", unique=True),)
    KIND = "check"

    brought: Mapped[Brought | None] = mapped_column(Json(Brought))  # its student is set when it has finished
    notes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)  # on how the weights were read
    outcome: Mapped[Provenance | None] = mapped_column(Json(Provenance))
    ruling: Mapped[Ruling | None] = mapped_column(Text)

    @property
    def finished(self) -> bool:
        return self.outcome is not None
