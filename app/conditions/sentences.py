"""A condition in plain words."""

from collections.abc import Sequence

import numpy as np

from conceptloop.app.review.sentences import percent
from conceptloop.concepts.findings import Effect
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.gaps import Gap, unusual
from conceptloop.thresholds import THRESHOLDS

_GAPS_NAMED = 4


def place(condition: Condition, cell: int) -> str:
    """Completes "photos ..."."""
    name = condition.cell_names[cell]
    if condition.probe:
        return f"that are {name}"
    return f"with {condition.column} “{name}”" if condition.column else f"on the {name}"


def seen_sentence(condition: Condition, classes: Sequence[str]) -> str:
    if condition.probe:
        side = condition.towards  # the one where something has happened to the photos
        marked, other = (condition.high, condition.low) if side else (condition.low, condition.high)
        return f"“{classes[marked]}” photos are {condition.cell_names[side]} than “{classes[other]}” ones."
    counts = np.array(condition.counts)
    if not unusual(counts).any():
        return "Every class has a fair share of each value."
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    present = np.flatnonzero(counts.any(1))
    cell = int(np.ptp(shares[present], axis=0).argmax())
    most, least = present[shares[present, cell].argmax()], present[shares[present, cell].argmin()]
    return (
        f"Photos {place(condition, cell)} are {percent(shares[most, cell])} of “{classes[most]}”, "
        f"but {percent(shares[least, cell])} of “{classes[least]}”."
    )


def effect_sentence(condition: Condition, effect: Effect, classes: Sequence[str]) -> str:
    if not condition.probe:
        return _compared(effect)
    if not effect.value:
        return "Changing this changed no decision."
    others = f"“{classes[1 - effect.label]}” photos" if len(classes) == 2 else "other photos"
    word = condition.cell_names[effect.label == condition.high]
    edit = f"Making {others} {word}, like “{classes[effect.label]}” ones,"
    sentence = f"{edit} changes {percent(effect.value)} of decisions"
    return (
        f"{sentence} once their {' and '.join(condition.together)} match too."
        if condition.together
        else f"{sentence}."
    )


def outcome_sentence(condition: Condition) -> str:
    """What a retraining does about a flag."""
    if condition.probe:
        return f"Retraining will vary the {condition.probe} of every photo, whatever its class."
    return "Retraining will show the model the photos that go against this as often as the others."


def gap_sentences(condition: Condition, gaps: Sequence[Gap], classes: Sequence[str]) -> list[str]:
    sentences = []
    for gap in gaps[:_GAPS_NAMED]:
        photos = f"“{classes[gap.label]}” photo{'s' * (gap.have != 1)} {place(condition, gap.cell)}"
        sentences.append(
            f"Only {gap.have} {photos} to train on; about {gap.wanted} more would do."
            if gap.have
            else f"No {photos}; about {gap.wanted} would do."
        )
    if rest := gaps[_GAPS_NAMED:]:
        sentences.append(
            f"And about {sum(gap.wanted for gap in rest)} photos of {len(rest)} more such kinds."
        )
    return sentences


def _compared(effect: Effect) -> str:
    if not effect.value:
        return "Nothing shows that the model goes by this."
    if effect.tried < THRESHOLDS.fewest:
        return "The model could decide by this alone. Too few photos go against it to rule that out."
    return f"On photos that go against their class in this, {percent(effect.value)} more decisions are wrong."
