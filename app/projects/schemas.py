from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from conceptloop.app.jobs.records import State
from conceptloop.app.projects.reports import Report
from conceptloop.app.projects.requests import Choices, Source, Start, Text
from conceptloop.models.spec import ModelSpec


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


class NewProject(BaseModel):
    name: str
    images: Files
    weights: Files | None = None
    settings: Choices = Choices()
    start: Start = Field("weights", description="With `pretrained` or `scratch`, the worker trains the model")
    epochs: int | None = Field(default=None, ge=1, le=1000, description="Of that training")


class Correction(BaseModel):
    settings: Choices = Field(Choices(), description="Only those that are stated change")
    weights: Files | None = None


class MorePhotos(BaseModel):
    images: Files
    label: Text | None = Field(
        default=None, description="The class of them all; otherwise folders or a CSV give it"
    )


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


class ImportOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    project_id: int
    job_id: int
    kind: Literal["whole", "more"]
    report: Report | None = Field(description="Null until the import has succeeded")
    created_at: datetime


class Prediction(BaseModel):
    model: Literal["teacher", "student"]
    run_id: int | None
    label: int
    logits: list[float]
    chances: list[float]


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
