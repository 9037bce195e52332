"""Extractions, their concepts and masks, and the ratings that people give."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import BigInteger, ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from conceptloop.app.accounts.records import User
from conceptloop.app.database import Base, Json, now
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.app.review.answers import Answer
from conceptloop.concepts.findings import Box, Finding

# A search is a try at pointing. It has no concept until somebody keeps it, as a "point".
Origin = Literal["extract", "condition", "split", "merge", "search", "point", "brought", "outside"]
FOUND = ("extract", "condition")  # by the product; a person made the others

MAX_NUMBER = 255  # a pixel of an exported mask holds a concept's number
MAX_VALUE = 62  # one bit of `Mask.present` for each


class Extraction(Base):
    __tablename__ = "extractions"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    round: Mapped[int]  # 1 for the teacher, 2 for its student, and so on
    count: Mapped[int | None]  # the number of concepts asked for; None lets the method choose
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"))
    # Set with the concepts. The job goes on to draw their before and after pictures.
    ready: Mapped[bool] = mapped_column(default=False)
    # The ids of the images that its concepts are measured on.
    sample: Mapped[list[int]] = mapped_column(Json(list[int]), default=list, deferred=True)
    general: Mapped[bool] = mapped_column(default=False)  # outlined by a general-purpose network
    # Rises when somebody goes back to it. The last of the highest turn is the one under review.
    turn: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)

    job: Mapped[Job | None] = relationship()

    @property
    def working(self) -> bool:
        return self.job is not None and self.job.active

    @property
    def under_way(self) -> bool:
        """Its concepts are still to come."""
        return self.working and not self.ready


class MaskSet(Base):
    """A recipe for one label picture per image. The pictures are made when they are first needed.

    The labels are those of a stored segmenter, kept only inside the `sources`. A merge has no segmenter:
    its label is 1 on all of its sources. Conditions are nowhere in the picture, so their set stays empty.
    """

    __tablename__ = "mask_sets"

    # Random, so that it can name files before the record exists, and so that browsers can cache for ever.
    id: Mapped[str] = mapped_column(primary_key=True)
    extraction_id: Mapped[int] = mapped_column(ForeignKey("extractions.id", ondelete="CASCADE"), index=True)
    origin: Mapped[Origin] = mapped_column(Text)
    sources: Mapped[list[int]] = mapped_column(Json(list[int]))  # the concepts that were split or merged
    # The sources whose answers were left behind when they were merged. The others' answers are inherited.
    overruled: Mapped[list[int]] = mapped_column(Json(list[int]), default=list)
    # While its concepts are taken back, the id of the last rating before that.
    undone_after: Mapped[int | None]
    # Per mask value, the share of a picture up to which its pixels are only stray ones.
    specks: Mapped[dict[int, float]] = mapped_column(Json(dict[int, float]))

    @classmethod
    def new(cls, extraction_id: int, origin: Origin, sources: list[int]) -> "MaskSet":
        return cls(
            id=uuid.uuid4().hex,
            extraction_id=extraction_id,
            origin=origin,
            sources=sources,
            overruled=[],
            specks={},
        )

    @classmethod
    def merging(cls, extraction_id: int, sources: list[int], keep: int | None) -> "MaskSet":
        """With `keep`, only that source's answers are inherited."""
        mask_set = cls.new(extraction_id, "merge", sources)
        mask_set.overruled = [source for source in sources if keep not in (None, source)]
        return mask_set


class Mask(Base):
    """Says that the label picture is stored."""

    __tablename__ = "masks"

    mask_set_id: Mapped[str] = mapped_column(ForeignKey("mask_sets.id", ondelete="CASCADE"), primary_key=True)
    image_id: Mapped[int] = mapped_column(
        ForeignKey("images.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    present: Mapped[int] = mapped_column(BigInteger)  # bit v: the image shows mask value v


def mask_set_key(project: Project, mask_set_id: str, name: str) -> str:
    return f"{project.prefix}masks/{mask_set_id}/{name}"


def mask_key(project: Project, mask_set_id: str, image_id: int) -> str:
    return mask_set_key(project, mask_set_id, f"{image_id}.png")


@dataclass(frozen=True)
class Sighting:
    """An image in which a concept can be seen."""

    image_id: int
    label: int
    box: Box
    kind: Literal["typical", "borderline"]


@dataclass(frozen=True)
class Change:
    """An image before and after the edit behind a concept's effect."""

    image_id: int
    name: str  # of the edited picture, among the files of the concept's mask set
    box: Box  # around the edit
    predicted_before: int
    predicted_after: int


class Concept(Base):
    __tablename__ = "concepts"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    extraction_id: Mapped[int] = mapped_column(ForeignKey("extractions.id", ondelete="CASCADE"), index=True)
    number: Mapped[int]  # what people and scripts call it; unique in its extraction
    mask_set_id: Mapped[str] = mapped_column(ForeignKey("mask_sets.id", ondelete="CASCADE"))
    value: Mapped[int]  # its label in that mask set
    finding: Mapped[Finding] = mapped_column(Json(Finding))  # without its examples: see `sightings`
    sightings: Mapped[list[Sighting]] = mapped_column(Json(list[Sighting]))
    changes: Mapped[list[Change]] = mapped_column(Json(list[Change]), default=list)
    surrounds_id: Mapped[int | None]  # the concept that it is a halo of
    carried_name: Mapped[str] = mapped_column(default="")  # from an earlier concept on the same pixels
    name: Mapped[str] = mapped_column(default="")  # the one that everybody shares: see `ratings._shared_name`
    retired: Mapped[bool] = mapped_column(default=False)  # split, merged or taken back; its ratings stay

    mask_set: Mapped[MaskSet] = relationship(lazy="joined", innerjoin=True)

    @property
    def has_mask(self) -> bool:
        return self.mask_set.origin != "condition"

    @property
    def found(self) -> bool:
        return self.mask_set.origin in FOUND

    @property
    def title(self) -> str:
        return self.name or f"Concept {self.number}"


@dataclass(frozen=True)
class Stamp:
    """When and where a person wrote something, which can be long before it arrived."""

    at: datetime
    device: str


class Rating(Base):
    """All that a person has said of a concept. A change adds a row.

    The newest per person counts, and the newest settlement overrules them all.
    """

    __tablename__ = "ratings"

    id: Mapped[int] = mapped_column(primary_key=True)
    concept_id: Mapped[int] = mapped_column(ForeignKey("concepts.id", ondelete="CASCADE"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    settles: Mapped[bool] = mapped_column(default=False)
    # None: only a name or a comment so far or, in a settlement, the dispute is open again.
    answer: Mapped[Answer | None] = mapped_column(Json(Answer))
    name: Mapped[str] = mapped_column(default="")
    comment: Mapped[str] = mapped_column(default="")
    # Of the answer, the name and the comment. None in version 0.1.
    stamps: Mapped[dict[str, Stamp] | None] = mapped_column(Json(dict[str, Stamp]))
    created_at: Mapped[datetime] = mapped_column(default=now)

    user: Mapped[User] = relationship(lazy="joined", innerjoin=True)
