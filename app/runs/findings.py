"""The shape of what a check found, which the results of runs and of the gate share."""

from typing import Literal

from pydantic import BaseModel, Field

from conceptloop.app.runs.records import Gallery
from conceptloop.check.evidence import Edit, Wanted
from conceptloop.check.status import Status, Why
from conceptloop.check.verdict import Verdict
from conceptloop.reliance.estimate import Reliance, Share
from conceptloop.thresholds import Thresholds


class FlagOut(BaseModel):
    id: int | None = Field(description="The concept's number in its round; null for all flags together.")
    concept_id: int | None
    name: str
    status: Status
    why: Why
    before: Reliance = Field(description="The share of the teacher's decisions that it changes.")
    after: Reliance
    sentence: str
    advice: str
    wanted: list[Wanted] = Field(description="The held-out photos that would settle an untested flag.")


class Unapproved(BaseModel):
    """A concept that the student decides by, and that nobody has approved."""

    id: int
    concept_id: int
    name: str
    effect: float


class Accuracy(BaseModel):
    """The right decisions on one class: under one edit, or among the photos with one value of a column."""

    label: int
    edit: Edit | Literal["control"] = Field(description="Only runs of version 0.1 have `control`.")
    values: list[int] = Field(description="The edited concepts, as 1 + their positions in `concepts`.")
    names: list[str] = Field(description="The same by name.")
    title: str
    teacher: Share
    student: Share
    column: str | None = None
    cell: str | None = None
    weak: bool = Field(False, description="The student is not accurate enough here.")


class Cost(BaseModel):
    """The mistakes on one class's untouched images, or on the yes (1) or no (0) of another output."""

    label: int
    total: int
    teacher_wrong: int
    student_wrong: int
    harmed: bool = False
    output: str | None = None


class Photo(BaseModel):
    """An untouched image, with both models' decisions."""

    image_id: int
    path: str
    label: int
    teacher: int
    student: int
    picture: str


class CounterExamples(BaseModel):
    """Real photos that go against their class. No model has a say in which those are."""

    title: str
    total: int
    photos: list[Photo] = Field(description="The first few.")


class Findings(BaseModel):
    verdict: Verdict
    sentence: str = Field(description="What the check saw, in plain words.")
    reason: str = Field(description="Why that makes this verdict.")
    flags: list[FlagOut] = []
    together: FlagOut | None = None
    unapproved: list[Unapproved] = []
    groups: list[Accuracy]
    by_column: list[Accuracy] = []
    costs: list[Cost]
    outputs: list[Cost] = Field([], description="Of a model with several yes/no outputs: the other ones.")
    counter_examples: list[CounterExamples] = []
    challenge: list[Photo] = Field([], description="The student's mistakes first.")
    differing: list[Photo] = Field(
        [], description="Where the two models disagree; the student's mistakes first."
    )
    lookalikes: int = Field(0, description="The checked images that have a near copy in training.")
    budgets: list[float]
    threshold: float
    teacher_threshold: float
    thresholds: Thresholds | None = Field(None, description="What steered the repair and the verdict.")
    gallery: Gallery = Field(description="Names under `pictures/`, beside `results`.")
