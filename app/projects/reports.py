"""What an import found."""

from dataclasses import dataclass, field

from conceptloop.images.entries import Skipped
from conceptloop.models.spec import Advice

SHOWN = 20  # skipped files in a report; the whole list is stored beside it


@dataclass(frozen=True)
class Score:
    """The imported model on the held-out images that have its prediction."""

    images: int
    accuracy: float  # with each class weighted as in the whole project
    test_accuracy: float | None  # on the sample's test images
    confusion: list[tuple[int, int, int]]  # true class, predicted class, count; without the zeros
    splits: tuple[str, ...] = ()  # that the images come from; empty in older projects, where all counted
    total: int = 0  # the images that count, with or without a prediction
    challenge: tuple[int, int] = (0, 0)  # how many challenge images it gets right, and of how many


@dataclass(frozen=True, kw_only=True)
class Report:
    images: int  # kept
    skipped: int
    first_skipped: list[Skipped]
    notes: list[str]  # about the images
    model_notes: list[str] = field(default_factory=list)
    score: Score | None = None  # None for more photos
    advice: Advice | None = None
    lookalikes: int = 0  # held-out images that have a near copy among the training images
    pairs: list[tuple[int, int]] = field(default_factory=list)  # the first of them and their copies, by id
