"""A run's figures in plain words."""

from collections.abc import Sequence

from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.sentences import percent
from conceptloop.check.verdict import Change, Judgement

_NAMED = 3


def names(decisions: Sequence[Decision], values: Sequence[int]) -> str:
    """The concepts with these mask values. The parts of one thing often share a name."""
    *others, last = dict.fromkeys(f"“{decisions[value - 1].name}”" for value in values)
    if len(others) >= _NAMED:
        others, last = others[: _NAMED - 1], f"{len(others) - _NAMED + 2} more"
    return f"{', '.join(others)} and {last}" if others else last


def verdict_sentence(judgement: Judgement, decisions: Sequence[Decision], classes: Sequence[str]) -> str:
    """The edit that swayed the teacher most, and any that now sways the student clearly more than it."""
    headline, remaining = judgement.headline, judgement.remaining
    if headline is None or remaining is None:
        return ""

    def edit(change: Change) -> str:
        return f"{'adding' if change.edit == 'added' else 'erasing'} {names(decisions, change.values)}"

    def decided(change: Change, share: float) -> str:
        return f"{percent(share)} of decisions on “{classes[change.label]}” images"

    sentence = (
        f"Before, {edit(headline)} changed {decided(headline, headline.before.value)}. "
        f"Now it changes {percent(headline.after.value)}."
    )
    if remaining.after.low > headline.after.high:
        sentence += f" But {edit(remaining)} now changes {decided(remaining, remaining.after.value)}."
    return sentence
