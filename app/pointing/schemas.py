"""The shapes of pointing's API."""

from typing import Literal

from pydantic import BaseModel, Field

from conceptloop.app.projects.schemas import Files
from conceptloop.app.review.schemas import MAX_NAME, Id, MaskSetId, Share, Words
from conceptloop.concepts.findings import Box

MAX_BRUSHED = 30  # photos in one search
_GENERAL = "Outline with the general-purpose network, which the worker downloads if it lacks it."


class Stroke(BaseModel):
    image_id: Id
    points: list[tuple[Share, Share]] = Field(min_length=1, max_length=2000, description="Across, then down.")
    radius: float = Field(gt=0, le=0.25, description="As a share of the picture's width.")
    tool: Literal["brush", "not", "loop", "box"] = Field(
        "brush",
        description="A brush runs over the thing, and `not` over something else. "
        "A loop goes around it, as does the box that holds the points.",
    )


class Correction(BaseModel):
    """Yes or no to what an earlier search found in an image. Strokes in that image amend a yes."""

    mask_set_id: MaskSetId
    image_id: Id
    correct: bool


class NewSearch(BaseModel):
    strokes: list[Stroke] = Field(min_length=1, max_length=500)
    corrections: list[Correction] = Field([], max_length=200)
    subject: bool = Field(False, description="The strokes show what matters, and snap to it.")
    general: bool = Field(False, description=f"{_GENERAL} Only for a subject.")


class Hit(BaseModel):
    image_id: int
    label: int
    box: Box
    mask: str = Field(description="A label PNG: 1 where the search found the thing.")


class SearchOut(BaseModel):
    mask_set_id: str
    searched: list[int] = Field(description="Images of each class that were searched.")
    found: list[int] = Field(description="Images of each class in which it was found.")
    hits: list[Hit] = Field(description="Some of them, to be checked: the oddest first.")
    misses: list[int] = Field(description="The ids of some images in which it was not found.")
    brushed: list[int]
    subject: bool = False
    typical: list[Hit] = Field([], description="Of a subject, some ordinary finds.")
    snapped: list[Hit] = Field([], description="Of a subject, what was found in the brushed images.")
    held_out: list[int] = Field([], description="Held-out images, whose strokes were left out.")


class Keeping(BaseModel):
    """The concept of a search for a subject is everything else."""

    name: Words = Field("", max_length=MAX_NAME)
    flag: bool = Field(False, description="Also answer “Should not matter”.")


class NewMasks(Keeping):
    files: Files = Field(description="PNG masks named after their images, or COCO JSON.")
    outside: bool = Field(False, description="The concept is everything else.")
    category: Words | None = Field(None, description="Of the COCO file's categories, only this one.")
    general: bool = Field(False, description=_GENERAL)


class Brought(BaseModel):
    concept_id: int
    masks: int = Field(description="Images whose mask is used as it was brought.")
    boxes: int = Field(description="Images in which the thing was looked for inside a box.")
    learned: int = Field(description="The other images, in which it is found by what was learned.")


class Photos(BaseModel):
    ids: list[int]
    next: int = Field(description="The `after` of the next page. After the last it is 0.")
