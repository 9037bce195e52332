"""Where the photos stand in a group that was found, and pools of unlabelled photos."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from conceptloop.app.database import Base, Json, now
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Import
from conceptloop.app.projects.requests import Source
from conceptloop.app.review.records import Concept


class Backdrop(Base):
    """A photo's group, as the last extraction that found groups has them. It outlasts a new label."""

    __tablename__ = "backdrops"
    __table_args__ = (Index("ix_backdrops_photo", "project_id", "sha256"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"))
    sha256: Mapped[str]
    name: Mapped[str]


class Pool(Base):
    """Unlabelled photos, brought to fill the empty cells of one condition."""

    __tablename__ = "pools"

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    concept_id: Mapped[int] = mapped_column(ForeignKey("concepts.id", ondelete="CASCADE"))
    source: Mapped[Source] = mapped_column(Json(Source))
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"))
    # Set with its photos.
    similarity_key: Mapped[str | None]
    read: Mapped[int] = mapped_column(default=0)  # photos that the project did not have yet
    left_out: Mapped[int] = mapped_column(default=0)  # files that were unreadable, or that it had
    created_at: Mapped[datetime] = mapped_column(default=now)

    concept: Mapped[Concept] = relationship(lazy="joined", innerjoin=True)
    job: Mapped[Job | None] = relationship()


class PoolPhoto(Base):
    """A candidate. A pool's photos, in the order of their ids, are the rows of its similarity matrix."""

    __tablename__ = "pool_photos"

    id: Mapped[int] = mapped_column(primary_key=True)
    pool_id: Mapped[int] = mapped_column(ForeignKey("pools.id", ondelete="CASCADE"), index=True)
    path: Mapped[str]
    # As for an image.
    sha256: Mapped[str]
    group: Mapped[str | None]
    pack: Mapped[str]
    offset: Mapped[int]
    length: Mapped[int]

    cell: Mapped[int]
    guessed: Mapped[bool]  # the cell, from the picture
    chance: Mapped[float]  # that it fills an empty cell, before any answer
    label: Mapped[int | None]  # None with an answer: the expert could not tell
    answered_at: Mapped[datetime | None]
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    import_id: Mapped[int | None] = mapped_column(ForeignKey("imports.id", ondelete="SET NULL"))

    joining: Mapped[Import | None] = relationship()

    @property
    def handed_over(self) -> bool:
        """It is in the project, or on its way."""
        return self.joining is not None and self.joining.job.state not in ("failed", "cancelled")
