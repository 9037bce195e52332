"""The shapes of the review's API."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from conceptloop.app.review.answers import Alphas, Answer
from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.records import MAX_VALUE, Origin, Sighting
from conceptloop.app.review.tally import Vote
from conceptloop.concepts.findings import Box, Effect
from conceptloop.conditions.condition import Condition

MAX_NAME = 80
MAX_COMMENT = 2000

Id = Annotated[int, Field(ge=1, le=2**31 - 1)]
Natural = Annotated[int, Field(ge=0, le=2**31 - 1)]
LaxShare = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[LaxShare, Field(strict=True)]  # so that `true` is not taken for 1
ConceptCount = Annotated[int, Field(ge=2, le=MAX_VALUE)]
MaskSetId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_NO_NUL = r"^[^\x00]*$"  # Postgres cannot store it
Words = Annotated[str, Field(pattern=_NO_NUL)]


class NewExtraction(BaseModel):
    model_id: Id | None = Field(
        None,
        description="A student starts the next round, and a model that has concepts gets them back. "
        "Default: extract again from this round's model.",
    )
    count: ConceptCount | None = Field(None, description="Default: chosen automatically.")
    general: bool = Field(False, description="Take the outlines from a general-purpose network.")


class Confirmation(BaseModel):
    seen: Natural | None = Field(
        None, description="From a question: go ahead, unless more has been said since."
    )


class NewSettlement(BaseModel):
    answer: Share | Literal["fine"] | None = Field(description="Null goes back to the median.")
    comment: str = Field("", max_length=MAX_COMMENT, pattern=_NO_NUL)
    seen: Natural | None = Field(
        None, description="From the agreement: refuse if a flag or a settlement has come in since."
    )


class NewRating(BaseModel):
    """A field that is null or left out stays as it was."""

    answer: Share | Literal["fine", "unsure"] | None = Field(description="Null saves only name and comment.")
    name: str | None = Field(None, max_length=MAX_NAME, pattern=_NO_NUL)
    comment: str | None = Field(None, max_length=MAX_COMMENT, pattern=_NO_NUL)
    age: float = Field(0, ge=0, le=1e10, description="Seconds for which this has waited to be sent.")
    device: str = Field("", pattern="^[0-9a-z]{0,32}$", description="Any name for where it has waited.")

    @property
    def changes(self) -> dict[str, Answer | str]:
        given = self.model_dump(include={"answer", "name", "comment"}, exclude_none=True)
        return {field: said.strip() if isinstance(said, str) else said for field, said in given.items()}


class NewMerge(Confirmation):
    concept_ids: list[Id] = Field(min_length=2, max_length=MAX_VALUE)
    keep: Id | None = Field(None, description="The concept whose answers are kept, if they differ.")


class Option(BaseModel):
    label: str
    keep: int | None = None


class Asked(BaseModel):
    """A refusal that is a question. To go ahead, send it again with `seen` and an option's `keep`."""

    detail: str
    seen: int | None = Field(None, description="Null where there is no way to go ahead.")
    options: list[Option] = []


class Saved(BaseModel):
    id: int
    created_at: datetime
    note: str = Field(description="What it counts for, if the concept has been replaced since. Else empty.")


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
    kind: Literal["region", "condition"]
    probe: str | None
    column: str | None
    condition: Condition | None
    origin: Origin
    folded: bool
    surrounds_id: int | None = Field(description="The concept that it is a halo of.")
    carried: bool = Field(description="It matches a concept of an earlier extraction, and took its name.")
    masks: str | None = Field(
        description="Add /{image_id} for a label PNG, in which the concept is `value`. Null for a condition."
    )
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
    extraction: ExtractionOut | None = Field(description="The one under review.")
    coming: ExtractionOut | None = Field(description="A newer one that is waiting, running or has failed.")
    concepts: list[ConceptOut]


class Standing(BaseModel):
    """What an open page needs to tell that it is out of date."""

    mine: dict[int, Vote | None] = Field(description="Your rating of each concept under review, by its id.")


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
    seen: int = Field(description="Pass it on with a settlement.")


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
    column: Words | None = Field(None, description="With `value`: only images that have it in this column.")
    value: Words | None = None
    mistakes: bool = False
    after: Natural = Field(0, description="Only images with a larger id.")


class ImagePage(BaseModel):
    images: list[ImageOut]
    next: int | None = Field(description="The `after` of the next page.")
    unsearched: int = Field(description="Images that have no mask yet for the concept filtered by.")
