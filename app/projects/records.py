"""Projects, their images and models, and the imports that bring them."""

import uuid
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, ForeignKey, Index, Text, and_, false, or_
from sqlalchemy.orm import Mapped, mapped_column, relationship

from conceptloop.app.database import Base, Json, now
from conceptloop.app.errors import Conflict
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.projects.requests import Order
from conceptloop.images.entries import Skipped
from conceptloop.images.framing import Size
from conceptloop.images.plan import Plan
from conceptloop.models.spec import ModelSpec, Tie


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    prefix: Mapped[str] = mapped_column(default=lambda: f"projects/{uuid.uuid4().hex}/")
    first_prefix: Mapped[
        str | None
    ]  # of the project that it was corrected from, if that still stands beside it
    classes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)  # in output order
    # Per split, the number of images in each class. "challenge" is there only if it has any.
    counts: Mapped[dict[str, list[int]]] = mapped_column(Json(dict[str, list[int]]), default=dict)
    score: Mapped[Score | None] = mapped_column(Json(Score))  # follows the images; None in older projects
    # Reviewers see neither others' answers nor the model's numbers until they have answered.
    blind: Mapped[bool] = mapped_column(default=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    imported: Mapped["Model | None"] = relationship(
        primaryjoin="and_(Model.project_id == Project.id, Model.parent_id.is_(None))",
        viewonly=True,
        lazy="joined",
    )

    @property
    def ready(self) -> bool:
        """Images and model arrive in one transaction, at the end of the first import."""
        return self.imported is not None

    @property
    def teacher(self) -> "Model":
        if self.imported is None:
            raise Conflict(f"The import of “{self.name}” has not finished.")
        return self.imported

    @property
    def size(self) -> Size:
        """Height and width of every picture and mask."""
        return self.teacher.spec.size

    @property
    def pseudonym_key(self) -> str:
        """Random, never shown, and the same for every import of one set of patients."""
        return self.first_prefix or self.prefix

    @property
    def image_count(self) -> int:
        return sum(map(sum, self.counts.values()))


class Image(Base):
    """A photo and its picture. Both lie in packs: an object for each would cost more than decoding it.

    Rows stay when a photo is removed or relabelled, and every such change adds a row. So a project's
    highest id names the state of its images, and `of` gives that state back for good.
    """

    __tablename__ = "images"
    __table_args__ = (
        Index("ix_images_project", "project_id", "id"),
        Index("ix_images_label", "project_id", "label", "id"),
        Index("ix_images_split", "project_id", "split", "label", "lookalike", "ended_by"),
        Index("ix_images_predicted", "project_id", "predicted"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    path: Mapped[str]  # as the user had it, relative, with forward slashes
    label: Mapped[int]  # a position in the project's classes
    split: Mapped[str]  # train, val or test; or challenge, which nothing trains on or chooses by
    group: Mapped[str | None]  # images of one group share a split
    sha256: Mapped[str]  # of the original bytes
    predicted: Mapped[int | None]  # by the teacher; None until the image is scored
    pack: Mapped[str]  # the start of the storage keys of its pack
    position: Mapped[int]  # among the pack's raw pictures
    offset: Mapped[int]  # of its bytes within the pack's originals
    length: Mapped[int]
    # The label table's other columns, and what the file says of itself. Unknown values are absent.
    columns: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict, server_default="{}")
    # For a model with several yes/no outputs, the truth of each: 1, 0, or -1 where it is unknown.
    outputs: Mapped[list[int] | None] = mapped_column(Json(list[int]))
    # It is held out, but has a near copy among the training images.
    lookalike: Mapped[bool] = mapped_column(default=False, server_default=false())
    ended_by: Mapped[int | None]  # the id of the row that replaced it, or that marks its removal

    @classmethod
    def of(cls, project_id: int, last_image_id: int | None = None) -> ColumnElement[bool]:
        """Selects a project's images as they are now, or as they were when that was the highest id."""
        if last_image_id is None:
            return and_(cls.project_id == project_id, cls.ended_by.is_(None))
        lasted = or_(cls.ended_by.is_(None), cls.ended_by > last_image_id)
        return and_(cls.project_id == project_id, cls.id <= last_image_id, lasted)


class Model(Base):
    __tablename__ = "models"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    # None for the imported model only.
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    spec: Mapped[ModelSpec] = mapped_column(Json(ModelSpec))
    weights_key: Mapped[str]  # safetensors, under the architecture's own keys
    sha256: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Upload(Base):
    """Files that wait in the storage for an import."""

    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"))
    project_id: Mapped[int | None] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    zips: Mapped[list[str]] = mapped_column(Json(list[str]))  # their names; "" holds the loose files
    has_weights: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def prefix(self) -> str:
        return f"uploads/{self.id}/"

    @property
    def weights_key(self) -> str:
        return f"{self.prefix}weights"

    @property
    def zip_keys(self) -> dict[str, str]:
        return {name: f"{self.prefix}{number}.zip" for number, name in enumerate(self.zips)}


class Import(Base):
    __tablename__ = "imports"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), unique=True)
    # "whole" brings all images and the model, at first or with corrected settings. "more" adds photos.
    kind: Mapped[Literal["whole", "more"]] = mapped_column(Text)
    order: Mapped[Order] = mapped_column(Json(Order))
    plan: Mapped[Plan | None] = mapped_column(Json(Plan))  # None until the files have been read
    # Small JPEGs of the plan's samples, as data URLs by their paths, until the import has succeeded.
    previews: Mapped[dict[str, str] | None] = mapped_column(Json(dict[str, str]), deferred=True)
    ties: Mapped[list[Tie] | None] = mapped_column(Json(list[Tie]))  # what the weights leave to the user
    undone: Mapped[bool] = mapped_column(default=False, server_default=false())
    report: Mapped[Report | None] = mapped_column(Json(Report))  # None until it has succeeded
    skipped: Mapped[list[Skipped]] = mapped_column(Json(list[Skipped]), default=list, deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)

    @property
    def waiting(self) -> bool:
        """It has stopped at its plan."""
        if self.report or self.plan is None or self.job.active:
            return False
        return self.job.state == "done" or self.plan.problem is not None
