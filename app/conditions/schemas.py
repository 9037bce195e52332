"""What the API takes and gives of pools."""

from pydantic import BaseModel, Field

from conceptloop.app.projects.schemas import Files


class NewPool(BaseModel):
    images: Files = Field(
        description="Unlabelled photos. Folders named after a column's values give the value."
    )


class PoolLabel(BaseModel):
    label: int | None = Field(description="A position in the project's classes, or null for “cannot tell”")
    cell: int | None = Field(
        default=None, description="Corrects a column's value: a position in `cell_names`"
    )


class PoolPhotoOut(BaseModel):
    id: int
    path: str
    picture: str
    cell: int
    guessed: bool = Field(description="The cell is a guess from the picture")
    label: int | None


class GapOut(BaseModel):
    label: int
    cell: int
    text: str
    wanted: int
    found: int = Field(description="Labelled in this pool, and not yet in the project")


class PoolOut(BaseModel):
    id: int
    concept_id: int
    job_id: int | None
    ready: bool
    column: str | None
    cell_names: list[str]
    read: int
    left_out: int = Field(description="Files that were unreadable, or in the project already")
    gaps: list[GapOut]
    offers: list[PoolPhotoOut] = Field(description="The next photos to label. Each answer changes the order.")
    last: PoolPhotoOut | None = Field(description="Your latest answer, while it can still be changed")
    waiting: int = Field(description="Labelled photos that are not yet in the project")
