"""A run's figures in plain words."""

from collections.abc import Iterable, Sequence

from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.sentences import percent
from conceptloop.check.verdict import Change, Judgement


def listed(parts: Sequence[str], most: int = 3, rest: str = "more") -> str:
    *others, last = parts
    if len(parts) > most:
        others, last = others[: most - 1], f"{len(parts) - most + 1} {rest}"
    return f"{', '.join(others)} and {last}" if others else last


def quoted(names: Iterable[str]) -> str:
    """The parts of one thing often share a name."""
    return listed([f"“{name}”" for name in dict.fromkeys(names)])


def names(decisions: Sequence[Decision], concepts: Sequence[int]) -> str:
    return quoted(decisions[concept - 1].name for concept in concepts)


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
