"""The shapes of the review's API."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from conceptloop.app.review.answers import Alphas, Answer
from conceptloop.app.review.decisions import Decision, Vote
from conceptloop.app.review.records import MAX_VALUE, Origin, Sighting
from conceptloop.concepts.findings import Box, Effect

MAX_NAME = 80
MAX_COMMENT = 2000
MAX_BRUSHED = 30  # photos in one search

Id = Annotated[int, Field(ge=1, le=2**31 - 1)]
Natural = Annotated[int, Field(ge=0, le=2**31 - 1)]
LaxShare = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[LaxShare, Field(strict=True)]  # so that `true` is not taken for 1
ConceptCount = Annotated[int, Field(ge=2, le=MAX_VALUE)]
MaskSetId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_NO_NUL = r"^[^\x00]*$"  # Postgres cannot store it


class NewExtraction(BaseModel):
    model_id: Id | None = Field(
        None, description="A student starts the next round. Default: this round's model."
    )
    count: ConceptCount | None = Field(None, description="Default: chosen automatically.")


class NewSettlement(BaseModel):
    answer: Share | Literal["fine"] | None = Field(description="Null goes back to the median.")
    comment: str = Field("", max_length=MAX_COMMENT, pattern=_NO_NUL)


class NewRating(BaseModel):
    answer: Share | Literal["fine", "unsure"] | None = Field(description="Null saves only name and comment.")
    name: str = Field("", max_length=MAX_NAME, pattern=_NO_NUL)
    comment: str = Field("", max_length=MAX_COMMENT, pattern=_NO_NUL)


class NewMerge(BaseModel):
    concept_ids: list[Id] = Field(min_length=2, max_length=MAX_VALUE)


class Stroke(BaseModel):
    image_id: Id
    points: list[tuple[Share, Share]] = Field(min_length=1, max_length=2000, description="Across, then down.")
    radius: float = Field(gt=0, le=0.25, description="As a share of the picture's width.")


class Correction(BaseModel):
    """Yes or no to what an earlier search found in an image."""

    mask_set_id: MaskSetId
    image_id: Id
    correct: bool


class NewSearch(BaseModel):
    strokes: list[Stroke] = Field(min_length=1, max_length=500)
    corrections: list[Correction] = Field([], max_length=200)


class Saved(BaseModel):
    id: int
    created_at: datetime


class Started(BaseModel):
    job_id: int


class Made(BaseModel):
    mask_set_id: str
    concept_ids: list[int] = Field(description="Empty for a search.")


class Restored(BaseModel):
    concept_ids: list[int]


class ExtractionOut(BaseModel):
    id: int
    model_id: int
    round: int
    ready: bool
    job_id: int | None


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


class PairOut(BaseModel):
    before: str
    after: str
    box: Box
    predicted_before: int
    predicted_after: int


class Revealed(BaseModel):
    """What a blind review holds back until the reviewer has answered."""

    importance: float
    effect: Effect
    share: list[float] = Field(description="Per class, the share of images that show the concept.")
    effect_sentence: str
    seen_sentence: str
    pairs: list[PairOut]
    others: list[Vote]
    settlement: Vote | None
    answer: Answer | None = Field(description="What retraining will use: settled, or else the median.")
    outcome: str


class ConceptOut(BaseModel):
    id: int
    number: int = Field(description="Its id on the command line and in exported masks.")
    name: str = Field(description="Empty where it has none that you may see.")
    origin: Origin
    folded: bool
    surrounds_id: int | None = Field(description="The concept that it is a halo of.")
    carried: bool = Field(description="It matches a concept of an earlier extraction, and took its name.")
    masks: str = Field(description="Add /{image_id} for a label PNG, in which the concept is `value`.")
    value: int
    examples: list[Sighting]
    mine: Vote | None
    revealed: Revealed | None

    @property
    def answered(self) -> bool:
        return self.mine is not None and self.mine.answer is not None

    @property
    def title(self) -> str:
        return self.name or f"Concept {self.number}"


class ReviewOut(BaseModel):
    extraction: ExtractionOut | None = Field(description="The newest one whose concepts are ready.")
    coming: ExtractionOut | None = Field(description="A newer one that is waiting, running or has failed.")
    concepts: list[ConceptOut]


class ReviewerProgress(BaseModel):
    user_id: int
    name: str
    answered: int
    due: int


class AgreementOut(BaseModel):
    reviewers: list[ReviewerProgress]
    alpha: Alphas
    disputed: list[int] = Field(description="The ids of concepts that are disputed and not settled.")
    decisions: list[Decision]


class Region(BaseModel):
    concept_id: int
    name: str
    mask: str
    value: int


class ImageOut(BaseModel):
    id: int
    path: str
    label: int
    split: str
    predicted: int | None = Field(description="By the imported model.")


class ImageDetail(ImageOut):
    regions: list[Region] | None = Field(description="Null until its masks are made.")


class ImageFilter(BaseModel):
    label: Natural | None = None
    concept_id: Id | None = None
    mistakes: bool = False
    after: Natural = Field(0, description="Only images with a larger id.")


class ImagePage(BaseModel):
    images: list[ImageOut]
    next: int | None = Field(description="The `after` of the next page.")
    unsearched: int = Field(description="Images that have no mask yet for the concept filtered by.")
