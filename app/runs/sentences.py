"""A run's figures in plain words."""

from collections.abc import Iterable, Sequence

from conceptloop.app.review.decisions import Decision
from conceptloop.app.review.sentences import percent
from conceptloop.check.verdict import Judgement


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
    flag = max(judgement.flags, key=lambda flag: flag.before.value, default=None)
    if flag is None:
        return ""
    return (
        f"Before, {names(decisions, [flag.concept])} changed {percent(flag.before.value)} of decisions. "
        f"Now it changes {percent(flag.after.value)}."
    )
