"""The shapes of the runs' API."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from conceptloop.app.jobs.records import State
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.schemas import Id
from conceptloop.app.runs.findings import Findings
from conceptloop.app.runs.records import Cut, FlagState, NewModel
from conceptloop.check.verdict import Verdict
from conceptloop.repair.options import Epoch, Method, Options, Setting

MAX_EPOCHS = 500
MAX_NOTE = 2000

Budget = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(ge=0.01, le=0.99)]
_NO_NUL = r"^[^\x00]*$"  # Postgres cannot store it


class NewRun(BaseModel):
    """Every field can be left out. Null leaves the choice to the repair."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    setting: Setting = Field("all", description="Train all weights, the head only, or a new model.")
    method: Method = Field("auto", description="Concept swap with CoRe, or CoRe alone as in the paper.")
    strength: float | None = Field(None, ge=0, le=1e9, description="λ, the weight of the CoRe term.")
    learning_rate: float | None = Field(None, gt=0, le=1)
    epochs: int | None = Field(None, ge=1, le=MAX_EPOCHS)
    flips: bool = Field(False, description="Mirror and turn the images. Only if that cannot change a label.")
    seed: int = Field(0, ge=0, lt=2**31)
    arch: str | None = Field(
        None, max_length=500, pattern=_NO_NUL, description="Of a new model. Default: the teacher's."
    )
    pretrained: bool = Field(False, description="A new model starts from public weights, not from scratch.")
    budget: Budget | None = Field(
        None, description="The accuracy that a class may lose. Default: as last time."
    )
    model_id: Id | None = Field(None, description="The model to repair. Default: the one under review.")

    @model_validator(mode="after")
    def _only_a_new_model_has_a_start(self) -> Self:
        if self.setting != "new" and (self.arch or self.pretrained):
            raise ValueError("An architecture or pretrained weights need the setting “new”")
        return self

    @property
    def options(self) -> Options:
        return Options(**self.model_dump(exclude={"arch", "pretrained", "budget", "model_id"}))


class Tolerance(BaseModel):
    """What the verdict is judged by. A field that is left out stays as it is."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    budget: Budget | list[Budget] | None = Field(
        None, description="The accuracy that a class may lose, as a share: one for all, or one for each."
    )
    threshold: Threshold | None = Field(
        None, description="With two classes: the chance from which the second is chosen."
    )


class NewSignOff(BaseModel):
    note: str = Field("", max_length=MAX_NOTE, pattern=_NO_NUL)
    stamp: str | None = Field(None, description="From the results. Refused if they have changed since.")


class SignOff(BaseModel):
    name: str
    note: str
    when: datetime


class RunOut(BaseModel):
    """The figures are null until the run has finished."""

    id: int = Field(description="Its number in the project.")
    round: int
    job_id: int
    state: State
    created_at: datetime
    origin_id: int | None = Field(description="The run that “Try harder” started this one from.")
    teacher_id: int
    student_id: int | None
    options: Options = Field(description="As asked for or, once finished, as used.")
    new_model: NewModel | None
    epochs: list[Epoch]
    ias_before: float | None
    ias_after: float | None
    delta_ias: float | None
    verdict: Verdict | None
    old_rule: bool = Field(description="Version 0.1 gave the verdict. The run can be checked again.")
    flags: list[FlagState]
    budgets: list[float]
    threshold: float
    worst_group: float | None = Field(description="The student's lowest accuracy in the check.")
    validation: float | None = Field(
        description="The same on the validation split. At another threshold than 0.5, on untouched images."
    )
    sign_off: SignOff | None


class RankedRun(RunOut):
    rank: int | None = Field(description="Among the runs with the same teacher, images and flags; 1 is best.")
    rivals: int = Field(description="How many runs that ranking has.")
    best: bool = Field(description="The run that `export` takes by default. It is never a harmed one.")


class ConceptResult(BaseModel):
    decision: Decision
    teacher: float = Field(description="Its importance to the teacher.")
    student: float


class Results(Findings):
    run: RunOut
    concepts: list[ConceptResult]
    cuts: list[Cut]
    stamp: str = Field(description="Send it with a sign-off, to sign only the verdict that you have read.")


class Step(BaseModel):
    """A model in the line from the imported one to the newest."""

    model_id: int
    arch: str
    run: RunOut | None = Field(description="The run that made it; null for one that was brought.")
    ias: float | None = Field(
        description="On the ratings of the run that made it, or that first repaired it."
    )
