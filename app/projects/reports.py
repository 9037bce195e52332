"""What an import found."""

from dataclasses import dataclass, field

from conceptloop.images.entries import Skipped
from conceptloop.models.spec import Advice

SHOWN = 20  # skipped files in a report; the whole list is stored beside it


@dataclass(frozen=True)
class Score:
    """The imported model on a sample of its images."""

    images: int
    accuracy: float  # with each class weighted as in the whole project
    test_accuracy: float | None  # on the sample's test images
    confusion: list[tuple[int, int, int]]  # true class, predicted class, count; without the zeros


@dataclass(frozen=True, kw_only=True)
class Report:
    images: int  # kept
    skipped: int
    first_skipped: list[Skipped]
    notes: list[str]  # about the images
    model_notes: list[str] = field(default_factory=list)
    score: Score | None = None  # None for more photos
    advice: Advice | None = None
