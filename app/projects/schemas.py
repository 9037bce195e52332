from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from conceptloop.app.jobs.records import State
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.projects.requests import Choices, Pause, Source, Start, Text
from conceptloop.images.plan import Plan
from conceptloop.images.questions import Reading
from conceptloop.models.spec import ModelSpec, Tie


class Files(BaseModel):
    """Either an upload, or for administrators a path that the worker can read."""

    upload: Text | None = None
    path: Text | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.upload is None) == (self.path is None):
            raise ValueError("give either an upload or a path")
        return self

    def source(self) -> Source:
        return Source(upload=self.upload, path=self.path)


class HowToRead(BaseModel):
    reading: Reading = Field(default_factory=Reading, description="Answers to the plan's questions, by name")
    table: Files | None = Field(default=None, description="A label table that is not among the images")
    dry_run: bool = Field(default=False, description="Stop at the plan")

    @property
    def table_source(self) -> Source | None:
        return self.table.source() if self.table else None

    @property
    def pause(self) -> Pause:
        return "always" if self.dry_run else "never"


class NewProject(HowToRead):
    name: str
    images: Files
    weights: Files | None = None
    settings: Choices = Choices()
    start: Start = Field("weights", description="With `pretrained` or `scratch`, the worker trains the model")
    epochs: int | None = Field(default=None, ge=1, le=1000, description="Of that training")


class Correction(BaseModel):
    settings: Choices = Field(Choices(), description="Only those that are stated change")
    weights: Files | None = Field(default=None, description="Another model, whose settings start afresh")
    start: Start | None = Field(default=None, description="With `pretrained` or `scratch`, train another")
    target: Text | None = Field(default=None, description="Another of the model's yes/no outputs")


class Relabelling(BaseModel):
    label: Text = Field(description="One of the project's classes")


class Relabelled(BaseModel):
    id: int = Field(description="The image's new id. Earlier runs keep the old one, with its label.")


class Rereading(HowToRead):
    label: Text | None = Field(default=None, description="For more photos, the class of them all")


class MorePhotos(Rereading):
    images: Files
    challenge: bool = Field(default=False, description="Nothing trains on these photos or chooses by them")


class ProjectChange(BaseModel):
    name: str | None = None
    blind: bool | None = Field(
        default=None, description="Reviewers see no numbers or answers before they answer"
    )


class UploadOut(BaseModel):
    id: str


class ProjectOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    name: str
    ready: bool = Field(description="The first import has succeeded")
    classes: list[str] = Field(description="In the order of the model's outputs")
    counts: dict[str, list[int]] = Field(description="Per split, the images in each class")
    blind: bool
    created_at: datetime


class ModelOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    spec: ModelSpec
    sha256: str
    score: Score | None = Field(default=None, description="On the project's present held-out images")


class ImportOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    project_id: int
    job_id: int
    kind: Literal["whole", "more"]
    plan: Plan | None = Field(description="How the files were read; null until they are")
    waiting: bool = Field(description="It has stopped at its plan")
    ties: list[Tie] | None = Field(
        description="Settings that neither weights nor photos settle, if it failed on them"
    )
    report: Report | None = Field(description="Null until the import has succeeded")
    undone: bool
    created_at: datetime


class Prediction(BaseModel):
    model: Literal["teacher", "student"]
    run_id: int | None
    label: int
    logits: list[float]
    chances: list[float]
    threshold: float = Field(
        default=0.5, description="Of two classes, the chance from which it says the second"
    )


class Region(BaseModel):
    concept_id: int
    name: str
    area: float = Field(description="Its share of the picture")
    mask: str = Field(description="The address of a PNG in which its pixels have the value 1")


class Trial(BaseModel):
    id: int = Field(description="Also the id of its job")
    state: State
    file: str
    predictions: list[Prediction] = []
    regions: list[Region] = []
    picture: str | None = None
    original: str | None = None
