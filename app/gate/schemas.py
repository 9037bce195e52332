"""The shapes of the gate's API."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from conceptloop.app.gate.records import Ruling
from conceptloop.app.jobs.records import State
from conceptloop.app.projects.requests import Choices, Text
from conceptloop.app.projects.schemas import Files
from conceptloop.app.review.schemas import Id
from conceptloop.app.runs.findings import Findings
from conceptloop.app.runs.records import FlagState
from conceptloop.app.runs.schemas import Budget, Threshold
from conceptloop.check.verdict import Verdict


class NewCheck(BaseModel):
    """With neither `weights` nor `model_id`, the imported model is audited."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    weights: Files | None = None
    settings: Choices = Field(Choices(), description="Of those weights, where they do not say it themselves.")
    name: Text | None = Field(None, description="Of this version. Default: the file's, or “Version 2”.")
    model_id: Id | None = Field(None, description="A model that the project has already.")
    budget: Budget | None = Field(
        None, description="The accuracy that a class may lose. Default: as in the runs."
    )
    threshold: Threshold | None = Field(
        None, description="With two classes: the chance from which the model chooses the second."
    )

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.weights and self.model_id:
            raise ValueError("Give weights or a model of the project, not both")
        if not self.weights and (self.name or self.settings != Choices()):
            raise ValueError("A name and model settings belong to new weights, so give those too")
        return self


class CheckOut(BaseModel):
    """The figures are null until the check has finished."""

    id: int = Field(description="Its number in the project.")
    job_id: int
    state: State
    created_at: datetime
    model_id: int | None = Field(description="The model that is checked; null while its weights are unread.")
    reviewed_id: int = Field(description="The model that it is compared with.")
    ruling: Ruling | None = Field(description="`unknown` if the check cannot tell.")
    verdict: Verdict | None
    flags: list[FlagState]
    accuracy: float | None = Field(description="On untouched held-out images, as a mean over the classes.")
    worst_group: float | None
    notes: list[str] = Field(description="How the weights were read.")


class CheckResults(Findings):
    """In them, the teacher is the reviewed model and the student is the checked one."""

    check: CheckOut
    passes: bool
    model: str = Field(description="The checked model's name.")
    classes: list[str]
    concepts: list[str] = Field(description="The names that a group's `values` point to.")


class Version(BaseModel):
    """A model of the project, with the figures of the last run or check that judged it."""

    id: int
    name: str
    origin: Literal["imported", "repaired", "brought"]
    arch: str
    created_at: datetime
    under_review: bool
    judged_by: str | None = Field(None, description="Such as “Run 2” or “Check 1”.")
    address: str | None = Field(None, description="Of that one's page.")
    verdict: Verdict | None = None
    ruling: Ruling | None = Field(None, description="If a check judged it.")
    old_rule: bool = False
    flags: list[FlagState] = []
    accuracy: float | None = None
    worst_group: float | None = None
    reliance: float | None = Field(None, description="The largest share of decisions that one flag changes.")
