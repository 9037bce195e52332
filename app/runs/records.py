"""A run: what a retraining was given, frozen, and what came of it. The gate's checks share most of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from conceptloop.app.accounts.records import User
from conceptloop.app.database import Base, Json, now
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import Extraction
from conceptloop.app.runs.former import FormerEvidence
from conceptloop.check.evidence import Edit, Evidence
from conceptloop.check.status import Status
from conceptloop.check.verdict import Verdict
from conceptloop.repair.options import Epoch, Options


@dataclass(frozen=True)
class NewModel:
    """Where the setting `new` starts from."""

    arch: str
    pretrained: bool


@dataclass(frozen=True)
class FlagState:
    """What lists need to know of a flag. The figures are None until it has been judged."""

    concept_id: int
    id: int  # the concept's number
    name: str
    status: Status | None = None
    before: float | None = None  # the share of the teacher's decisions that it changes
    after: float | None = None


@dataclass(frozen=True)
class Seen:
    """An image that the check looked at."""

    image_id: int
    path: str
    lookalike: bool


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
    values: list[int] = field(default_factory=list)  # the edited concepts
    chances: tuple[float, float] | None = None  # with two classes: the teacher's and student's for the second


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

    @classmethod
    def at(cls, threshold: float, chances: list[list[float]]) -> "Cut":
        wrong = [sum((each >= threshold) != label for each in chances[label]) for label in (0, 1)]
        return cls(threshold, wrong, [len(of_class) for of_class in chances])


@dataclass(frozen=True, kw_only=True)
class Provenance:
    images: dict[str, int]  # by split; "lookalikes" are the held-out ones that were left out
    data_sha256: str
    versions: dict[str, str]
    device: str


@dataclass(frozen=True, kw_only=True)
class Outcome(Provenance):
    used: Options  # with the repair's own choices filled in, and the epochs that it ran
    teacher_importance: dict[int, float]  # by concept id
    student_importance: dict[int, float]
    ias_before: float
    ias_after: float
    validation: float  # the accuracy of the worst edited group, on the validation split
    merit: float  # what runs are ranked on; from the validation split too
    cuts: list[Cut]
    # For each of two classes, the chances that the student gave the second on its validation images.
    chances: list[list[float]] = field(default_factory=list)

    @property
    def delta_ias(self) -> float:
        return self.ias_before - self.ias_after


class Judged:
    """Two models, compared on frozen answers and images: a run, or a check of the gate."""

    KIND: ClassVar[str]

    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int]  # what people, scripts and addresses call it; unique in its project
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), index=True)
    extraction_id: Mapped[int] = mapped_column(ForeignKey("extractions.id", ondelete="CASCADE"))
    teacher_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), unique=True)
    starter_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[datetime] = mapped_column(default=now)

    # In the masks and the evidence, a concept is 1 + its position here.
    decisions: Mapped[list[Decision]] = mapped_column(Json(list[Decision]), deferred=True)
    last_image_id: Mapped[int]

    student_id: Mapped[int | None] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    evidence: Mapped[Evidence | None] = mapped_column(Json(Evidence), deferred=True)
    seen: Mapped[list[Seen] | None] = mapped_column(Json(list[Seen]), deferred=True)  # the evidence's rows
    gallery: Mapped[Gallery | None] = mapped_column(Json(Gallery), deferred=True)

    budgets: Mapped[list[float]] = mapped_column(Json(list[float]))  # per class
    threshold: Mapped[float] = mapped_column(default=0.5)  # the chance from which the second class is chosen
    teacher_threshold: Mapped[float] = mapped_column(default=0.5)
    # These follow from the evidence, the budgets and the thresholds. See `judging.judge_again`.
    flags: Mapped[list[FlagState]] = mapped_column(Json(list[FlagState]))
    verdict: Mapped[Verdict | None] = mapped_column(Text)
    worst_group: Mapped[float | None]
    teacher_accuracy: Mapped[float | None]  # on untouched held-out images, as a mean over the classes
    accuracy: Mapped[float | None]

    @declared_attr
    def project(cls) -> Mapped[Project]:
        return relationship(Project)

    @declared_attr
    def extraction(cls) -> Mapped[Extraction]:
        return relationship(Extraction)

    @declared_attr
    def job(cls) -> Mapped[Job]:
        return relationship(
            Job, foreign_keys=f"{cls.KIND.capitalize()}.job_id", lazy="joined", innerjoin=True
        )

    @declared_attr
    def teacher(cls) -> Mapped[Model]:
        return relationship(Model, foreign_keys=f"{cls.KIND.capitalize()}.teacher_id")

    @declared_attr
    def student(cls) -> Mapped[Model | None]:
        return relationship(Model, foreign_keys=f"{cls.KIND.capitalize()}.student_id")

    @declared_attr
    def starter(cls) -> Mapped[User]:
        return relationship(User, foreign_keys=f"{cls.KIND.capitalize()}.starter_id")

    @property
    def flagged(self) -> list[int]:
        return sorted(flag.concept_id for flag in self.flags)

    @property
    def alone(self) -> bool:
        """An audit has one model only."""
        return self.student_id == self.teacher_id

    @property
    def title(self) -> str:
        return f"{self.KIND.capitalize()} {self.number}"

    @property
    def address(self) -> str:
        return f"/projects/{self.project_id}/{self.KIND}s/{self.number}"


class Run(Judged, Base):
    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_number", "project_id", "number", unique=True),)
    KIND = "run"

    origin: Mapped[int | None]  # the number of the run that this one tries to beat
    options: Mapped[Options] = mapped_column(Json(Options))
    new_model: Mapped[NewModel | None] = mapped_column(Json(NewModel))
    epochs: Mapped[list[Epoch]] = mapped_column(Json(list[Epoch]), default=list)
    outcome: Mapped[Outcome | None] = mapped_column(Json(Outcome))

    # Version 0.1 judged it. Until it is checked again, it has this in the place of `evidence`.
    old_rule: Mapped[bool] = mapped_column(default=False)
    former_evidence: Mapped[FormerEvidence | None] = mapped_column(Json(FormerEvidence), deferred=True)
    recheck_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"))

    signer_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    signed_as: Mapped[str] = mapped_column(default="")  # the signer's name at the time
    signed_note: Mapped[str] = mapped_column(default="")
    signed_at: Mapped[datetime | None]

    recheck: Mapped[Job | None] = relationship(foreign_keys=recheck_id)

    @property
    def finished(self) -> bool:
        return self.outcome is not None


def picture_key(project: Project, folder: str, name: str) -> str:
    return f"{project.prefix}runs/{folder}/{name}"
