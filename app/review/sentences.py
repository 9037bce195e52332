"""A concept's numbers in plain words."""

from collections import Counter
from collections.abc import Sequence

from conceptloop.app.review.answers import Answer, flags, lowers
from conceptloop.concepts.findings import Effect
from conceptloop.thresholds import THRESHOLDS

_CLASSES_NAMED = 3
FEW = 10  # a concept in fewer photos has all of them as its examples, and they are counted


def joined(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def percent(share: float) -> str:
    """Never rounds "a few" to none, or "nearly all" to all."""
    rounded = round(share * 100)
    return f"{min(max(rounded, 1), 99) if 0 < share < 1 else rounded}%"


def effect_sentence(effect: Effect, classes: Sequence[str]) -> str:
    if not effect.tried:
        return "This is too rare to try out."
    if not effect.value:
        return "Adding or erasing this changed no decision."
    home = classes[effect.label]
    if effect.edit == "erase":
        edit = f"Erasing this from “{home}” images"
    elif len(classes) == 2:
        edit = f"Adding this to “{classes[1 - effect.label]}” images"
    else:
        edit = f"Adding this to images that are not “{home}”"
    return f"{edit} changes {percent(effect.value)} of decisions."


def basis(effect: Effect) -> str:
    """Follows the effect's figure: what it is a share of, and how sure it is."""
    if effect.edit != "compare":
        what = f"of decisions changed, in {effect.tried} {'try' if effect.tried == 1 else 'tries'}"
    elif effect.tried < THRESHOLDS.fewest:
        return "a guess, until there are more photos that go against it"
    else:
        what = f"more mistakes, on {effect.tried} photos that go against it"
    known = effect.high - effect.low < 1  # version 0.1 stored no interval
    return f"{what}; very likely {percent(effect.low)} to {percent(effect.high)}" if known else what


def counted_sentence(labels: Sequence[int], classes: Sequence[str]) -> str:
    """For a rare concept, from the label of each photo that shows it."""
    counts = Counter(classes[label] for label in labels).most_common()
    if len(counts) == 1:
        where = f", labelled “{counts[0][0]}”"
    else:
        where = f": {joined([f'{count} “{name}”' for name, count in counts])}"
    return f"Seen in {len(labels)} photo{'s' * (len(labels) > 1)}{where}."


def seen_sentence(share: Sequence[float], classes: Sequence[str]) -> str:
    first, *others = sorted(zip(share, classes, strict=True), key=lambda pair: -pair[0])
    named = others if len(classes) <= _CLASSES_NAMED else others[:1]
    parts = [f"{percent(first[0])} of “{first[1]}” images"]
    parts += [f"{percent(value)} of “{name}” ones" for value, name in named]
    if rest := others[len(named) :]:
        parts.append(
            f"and at most {percent(rest[0][0])} of any other class" if rest[0][0] else "and no others"
        )
    return f"Seen in {', '.join(parts)}."


def outcome_sentence(answer: Answer | None, importance: float) -> str:
    """What a retraining does with this answer."""
    if answer is None:
        return ""
    if flags(answer):
        return "Retraining will teach the model to ignore this."
    if answer == "fine":
        return "Retraining will leave this as it is."
    if answer == "unsure":
        return "Retraining will do nothing about this."
    if lowers(answer, importance):
        return "Retraining will make the model lean on this less."
    return (
        "This will change nothing: the model leans on it no more than that, and retraining never adds weight."
    )
