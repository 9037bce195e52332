"""Projects, their images and models, and the imports that bring them."""

import uuid
from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from conceptloop.app.database import Base, Json, now
from conceptloop.app.errors import Conflict
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.reports import Report
from conceptloop.app.projects.requests import Order
from conceptloop.images.entries import Skipped
from conceptloop.images.framing import Size
from conceptloop.models.spec import ModelSpec


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    prefix: Mapped[str] = mapped_column(default=lambda: f"projects/{uuid.uuid4().hex}/")
    classes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)  # in output order
    # Per split, the number of images in each class.
    counts: Mapped[dict[str, list[int]]] = mapped_column(Json(dict[str, list[int]]), default=dict)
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
    def image_count(self) -> int:
        return sum(map(sum, self.counts.values()))


class Image(Base):
    """A photo and its picture. Both lie in packs: an object for each would cost more than decoding it."""

    __tablename__ = "images"
    __table_args__ = (
        Index("ix_images_project", "project_id", "id"),
        Index("ix_images_label", "project_id", "label", "id"),
        Index("ix_images_predicted", "project_id", "predicted"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    path: Mapped[str]  # as the user had it, relative, with forward slashes
    label: Mapped[int]  # a position in the project's classes
    split: Mapped[str]  # train, val or test
    group: Mapped[str | None]  # images of one group share a split
    sha256: Mapped[str]  # of the original bytes
    predicted: Mapped[int | None]  # by the teacher; None until the image is scored
    pack: Mapped[str]  # the start of the storage keys of its pack
    position: Mapped[int]  # among the pack's raw pictures
    offset: Mapped[int]  # of its bytes within the pack's originals
    length: Mapped[int]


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
    report: Mapped[Report | None] = mapped_column(Json(Report))  # None until it has succeeded
    skipped: Mapped[list[Skipped]] = mapped_column(Json(list[Skipped]), default=list, deferred=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)
