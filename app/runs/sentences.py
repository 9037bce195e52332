"""What a check found, in plain words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from conceptloop.app.review.sentences import percent
from conceptloop.app.runs.former import FormerGroup
from conceptloop.check.evidence import Wanted
from conceptloop.check.status import FlagResult
from conceptloop.check.verdict import Judgement, Loss

_DOING = {
    "added": "adding",
    "erased": "erasing",
    "widened": "erasing what lies around",
    "moved": "varying",
    "swapped": "editing",
}
_DONE = {"added": "added", "erased": "erased", "moved": "varied", "swapped": "edited together"}
_DOING_BY_KIND = {"surroundings": "exchanging", "probe": "varying"}
_PARTS = "If a part of it is not flagged, flag that too, or point at the whole thing."
_PHOTOS = {"untouched": "Untouched", "challenge": "Challenge photos", "control": "With a control edit"}


def listed(parts: Sequence[str], most: int = 3, rest: str = "more") -> str:
    *others, last = parts
    if len(parts) > most:
        others, last = others[: most - 1], f"{len(parts) - most + 1} {rest}"
    return f"{', '.join(others)} and {last}" if others else last


def quoted(names: Iterable[str]) -> str:
    """The parts of one thing often share a name."""
    return listed([f"“{name}”" for name in dict.fromkeys(names)])


@dataclass(frozen=True)
class Wording:
    concepts: Sequence[str]  # their names, in the order of the decisions
    classes: Sequence[str]
    outputs: Sequence[str] = ()
    alone: bool = False  # an audit, which has no old and new model
    retrained: bool = True  # by a run; otherwise the model was brought to the gate

    def names(self, concepts: Sequence[int]) -> str:
        return quoted(self.concepts[concept - 1] for concept in concepts)

    def photos(self, edit: str, concepts: Sequence[int]) -> str:
        """What a group's photos are."""
        if edit == "natural":
            return f"Real counter-examples to {self.names(concepts)}" if concepts else "Real counter-examples"
        if edit in _PHOTOS:
            return _PHOTOS[edit]
        return f"With {self.names(concepts) if concepts else 'the concept'} {_DONE[edit]}"

    def subject(self, loss: Loss) -> str:
        if loss.output is None:
            return f"untouched “{self.classes[loss.label]}” photos"
        return f"photos {'with' if loss.label else 'without'} “{self.outputs[loss.output]}”"

    def headline(self, judgement: Judgement) -> str:
        """Harm, or else what the model still relies on most, or else what the old one did."""
        if harmed := [loss for loss in judgement.losses if loss.harmed]:
            loss = max(harmed, key=lambda loss: loss.teacher.value - loss.student.value)
            fall = f"from {percent(loss.teacher.value)} to {percent(loss.student.value)}"
            return f"Accuracy on {self.subject(loss)} fell {fall}."
        flags = [*judgement.flags, *([judgement.together] if judgement.together else [])]
        remaining = [flag for flag in flags if flag.status == "remains"]
        if remaining:
            return self.figures(max(remaining, key=lambda flag: (flag.concept > 0, flag.after.value)))
        told = [flag for flag in judgement.flags if flag.before.tried]
        return self.figures(max(told, key=lambda flag: flag.before.value)) if told else ""

    def figures(self, flag: FlagResult) -> str:
        if not flag.before.tried:
            return ""
        what, before, after = self._what(flag), percent(flag.before.value), percent(flag.after.value)
        # A flag that remains is shown where it is worst. Any other is shown on all classes together.
        one = flag.status == "remains" and flag.label is not None
        where = f" on “{self.classes[flag.label or 0]}” photos" if one else ""
        if flag.edit == "natural":
            photos = f"of the real counter-examples{where.replace(' on ', ' among ', 1)}"
            if self.alone:
                return f"The model is misled by {what} on {after} {photos}."
            return f"Before, {what} misled the model on {before} {photos}. Now it does so on {after}."
        doing = (
            f"{_DOING[flag.edit or ''] if one or flag.kind == 'mark' else _DOING_BY_KIND[flag.kind]} {what}"
        )
        if self.alone:
            return f"{doing[0].upper()}{doing[1:]} changes {after} of decisions{where}."
        return f"Before, {doing} changed {before} of decisions{where}. Now it changes {after}."

    def former(self, change: FormerGroup) -> str:
        before, after = percent(change.teacher.value), percent(change.student.value)
        return (
            f"Before, {_DOING[change.edit]} {self.names(change.concepts)} changed {before} "
            f"of decisions on “{self.classes[change.label]}” photos. Now it changes {after}."
        )

    def advice(self, flag: FlagResult) -> str:
        """What its status means, and what to do about it."""
        wanted = (
            listed([self._wanted(each, flag) for each in flag.wanted], 4) if flag.wanted else "more photos"
        )
        add = f"Add {wanted}, in a folder named “test”, and check again."
        repair = "Try harder" if self.retrained else "Repair this model"
        more_real = "Training photos in which it goes against the class would help most."
        return {
            "cleared": "It moved the old model, and does not move this one. Nothing more to do.",
            "moves": f"{repair}. {_PARTS if flag.kind in ('mark', 'surroundings') else more_real}",
            "real": f"It misleads the model on real photos. {repair}. {more_real}",
            "leftover": (
                "The model goes by what lies right around it, so its outline misses a part. "
                "Flag the concept next to it too, or point at the whole thing."
            ),
            "idle": f"{'The model does not rely' if self.alone else 'Neither model relies'} on it.",
            "not_reproduced": (
                "The check's edits do not show the effect that they should, so they prove nothing. "
                "Point at it to give it a better outline, or add held-out photos that show it."
            ),
            "too_few": f"There are too few held-out photos to rule it out. {add}",
            "needs_real": f"Edits cannot clear a model of this: that takes real photos. {add}",
        }[flag.why]

    def _what(self, flag: FlagResult) -> str:
        return self.names([flag.concept]) if flag.concept else "all the flags at once"

    def _wanted(self, wanted: Wanted, flag: FlagResult) -> str:
        photos = f"about {wanted.count} “{self.classes[wanted.label]}” photos"
        if wanted.cell is not None:
            return f"{photos} with {self._what(flag)} at “{wanted.cell}”"
        if wanted.like is not None:
            return f"{photos} in surroundings like those of “{self.classes[wanted.like]}”"
        return photos
