"""The answers to "Is this a valid reason for the decision?", and how several become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from conceptloop.ratings.guidance import FLAG_LIMIT

Answer = float | Literal["fine", "unsure"]  # a number is the importance that the concept should have

LEVELS = {
    0.0: "Should not matter",
    0.25: "Hardly matters",
    0.5: "Matters somewhat",
    0.75: "Matters a lot",
    1.0: "Essential",
}
WORDS: dict[Answer, str] = {**LEVELS, "fine": "Fine as it is", "unsure": "Unsure"}  # type: ignore[dict-item]
DISPUTE_SPREAD = 0.5  # two levels apart


def wording(answer: Answer | None) -> str:
    """Medians, scripts and the API also give numbers between the worded levels."""
    if answer is None:
        return "Not answered"
    return WORDS.get(answer) or f"Importance {answer:.2f}"


def flags(answer: Answer | None) -> bool:
    return isinstance(answer, float) and answer <= FLAG_LIMIT


def lowers(answer: Answer | None, importance: float) -> bool:
    """A rating above the flag limit counts only while the model leans on the concept more than that."""
    return isinstance(answer, float) and importance > answer


def definite(answer: Answer | None) -> bool:
    return answer not in (None, "unsure")


def _numbers(answers: Iterable[Answer | None]) -> list[float]:
    return [answer for answer in answers if isinstance(answer, float)]


def combine(answers: Sequence[Answer]) -> Answer | None:
    """The median. "Fine" is no point on the scale, so it wins when at least half say it."""
    judged, numbers = sum(map(definite, answers)), _numbers(answers)
    if not judged:
        return "unsure" if answers else None
    return median(numbers) if 2 * len(numbers) > judged else "fine"


def disputed(answers: Sequence[Answer | None]) -> bool:
    """One flags what another keeps, or their levels lie far apart."""
    numbers = _numbers(answers)
    spread = max(numbers) - min(numbers) if numbers else 0
    return len({flags(answer) for answer in answers if definite(answer)}) > 1 or spread >= DISPUTE_SPREAD


def krippendorff_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """Alpha with the interval metric, which on values of 0 and 1 is also the nominal one.

    A unit holds the values that one item was given. None when nothing can be compared or nothing varies.
    """
    pairable = [unit for unit in units if len(unit) > 1]
    values = [value for unit in pairable for value in unit]
    if len(set(values)) < 2:
        return None
    return 1 - sum(map(_disagreement, pairable)) / _disagreement(values)


def _disagreement(values: Sequence[float]) -> float:
    """Half the sum of (a - b)² over ordered pairs, divided by n - 1, without building the pairs."""
    mean = fmean(values)
    return len(values) * sum((value - mean) ** 2 for value in values) / (len(values) - 1)


@dataclass(frozen=True)
class Alphas:
    flagging: float | None  # on whether to flag a concept; "fine" counts as not flagging it
    levels: float | None  # on the importance levels; "fine" is left out


def alphas(concepts: Sequence[Sequence[Answer]]) -> Alphas:
    return Alphas(
        flagging=krippendorff_alpha([float(flags(a)) for a in given if definite(a)] for given in concepts),
        levels=krippendorff_alpha(_numbers(given) for given in concepts),
    )
