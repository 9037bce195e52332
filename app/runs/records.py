"""A run: what a retraining was given, frozen, and what came of it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from conceptloop.app.accounts.records import User
from conceptloop.app.database import Base, Json, now
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Extraction
from conceptloop.check.evidence import Edit, Evidence
from conceptloop.check.verdict import Verdict
from conceptloop.repair.options import Epoch, Options


@dataclass(frozen=True)
class NewModel:
    """Where the setting `new` starts from."""

    arch: str
    pretrained: bool


@dataclass(frozen=True)
class Pair:
    """A held-out image, untouched and edited, with both models' decisions on the edited one."""

    path: str
    label: int
    edit: Edit
    teacher: int
    student: int
    untouched: str  # the names of its pictures
    edited: str


@dataclass(frozen=True)
class Maps:
    """A held-out image, and where each model is sensitive in it."""

    path: str
    label: int
    picture: str
    teacher: str
    student: str


@dataclass(frozen=True)
class Gallery:
    folder: str  # random, so that an attempt that was cut off shares no file with the next
    concepts: dict[int, list[str]]  # by concept id: a close-up, then whole images
    pairs: list[Pair]
    maps: list[Maps]

    @property
    def names(self) -> set[str]:
        return {
            *(name for names in self.concepts.values() for name in names),
            *(name for pair in self.pairs for name in (pair.untouched, pair.edited)),
            *(name for maps in self.maps for name in (maps.picture, maps.teacher, maps.student)),
        }


@dataclass(frozen=True)
class Cut:
    """The student's mistakes in each of two classes, on the validation images, at one threshold."""

    threshold: float
    wrong: list[int]
    total: list[int]


@dataclass(frozen=True)
class Outcome:
    used: Options  # with the repair's own choices filled in, and the epochs that it ran
    teacher_importance: dict[int, float]  # by concept id
    student_importance: dict[int, float]
    ias_before: float
    ias_after: float
    validation: float  # the accuracy of the worst edited group, on the validation split
    merit: float  # what runs are ranked on; from the validation split too
    cuts: list[Cut]
    images: dict[str, int]  # by split
    data_sha256: str
    versions: dict[str, str]
    device: str

    @property
    def delta_ias(self) -> float:
        return self.ias_before - self.ias_after


class Run(Base):
    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_number", "project_id", "number", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int]  # what people, scripts and addresses call it; unique in its project
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    extraction_id: Mapped[int] = mapped_column(ForeignKey("extractions.id", ondelete="CASCADE"))
    teacher_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), unique=True)
    starter_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    origin: Mapped[int | None]  # the number of the run that this one tries to beat
    created_at: Mapped[datetime] = mapped_column(default=now)

    options: Mapped[Options] = mapped_column(Json(Options))
    new_model: Mapped[NewModel | None] = mapped_column(Json(NewModel))
    # A concept's mask value in this run is 1 + its position here.
    decisions: Mapped[list[Decision]] = mapped_column(Json(list[Decision]), deferred=True)
    flagged: Mapped[list[int]] = mapped_column(Json(list[int]))  # their ids: lists of runs need no more
    last_image_id: Mapped[int]

    epochs: Mapped[list[Epoch]] = mapped_column(Json(list[Epoch]), default=list)
    student_id: Mapped[int | None] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    outcome: Mapped[Outcome | None] = mapped_column(Json(Outcome))
    evidence: Mapped[Evidence | None] = mapped_column(Json(Evidence), deferred=True)
    gallery: Mapped[Gallery | None] = mapped_column(Json(Gallery), deferred=True)

    budgets: Mapped[list[float]] = mapped_column(Json(list[float]))  # per class
    threshold: Mapped[float] = mapped_column(default=0.5)  # the chance from which the second class is chosen
    # These two follow from the evidence, the budgets and the threshold. See `service.judge_again`.
    verdict: Mapped[Verdict | None] = mapped_column(Text)
    worst_group: Mapped[float | None]

    signer_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    signed_as: Mapped[str] = mapped_column(default="")  # the signer's name at the time
    signed_note: Mapped[str] = mapped_column(default="")
    signed_at: Mapped[datetime | None]

    project: Mapped[Project] = relationship()
    extraction: Mapped[Extraction] = relationship()
    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)
    teacher: Mapped[Model] = relationship(foreign_keys=teacher_id)
    student: Mapped[Model | None] = relationship(foreign_keys=student_id)
    starter: Mapped[User] = relationship(foreign_keys=starter_id)

    @property
    def finished(self) -> bool:
        return self.outcome is not None

    @property
    def title(self) -> str:
        return f"Run {self.number}"

    @property
    def address(self) -> str:
        return f"/projects/{self.project_id}/runs/{self.number}"


def picture_key(project: Project, folder: str, name: str) -> str:
    return f"{project.prefix}runs/{folder}/{name}"
