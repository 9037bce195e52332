"""Every threshold that steers a repair or a verdict. A run stores them with its evidence. Needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    # Shares of decisions, or of a class's pictures.

    reliance: float = 0.10
    """An edit that changes this many decisions moves a model. A flag is gone once that is ruled out."""
    large: float = 0.30
    """An effect that nobody could overlook: the check must reproduce it, and the results name it.

    A wide hole around a mark hides a real defect now and then, so only this much counts there.
    """
    harm: float = 0.10
    """What a class may lose on untouched photos. A shortcut flatters the old model, so some loss is usual."""
    accurate: float = 0.90
    """What every group must reach in a repaired model, unless the old one fell short of it too."""

    # Photos per class.

    fewest: int = 20
    """With fewer, one photo is more than five points, and neither accuracy nor harm can be judged."""
    enough: int = 30
    """What to ask for: with no changed decision among this many, the interval rules out `reliance`."""
    cell: int = 5
    """A group with fewer decides nothing, as it may be wrong labels. Nor is it drawn as often as others."""

    # Shares of a picture, or of a concept.

    small: float = 0.12
    """Up to this area a concept is a mark, whose hole its surroundings can fill."""
    thin: float = 0.05
    """Half the width of a stripe, over the picture's side, up to which it counts as thin."""
    small_if_thin: float = 0.20
    """A frame or a grid can be filled although it is not small."""
    speck: float = 0.15
    """A picture with less than this of a concept's usual area has only stray pixels of it."""
    hidden: float = 0.03
    """A hole or a paste could hide a whole concept of this area, so an approved one is left out of them."""
    touching: float = 0.20
    """Concepts with this much of a border in common lie together."""
    most: float = 0.75
    """Most of something: of the pictures that show a concept, or of a picture that a look covers."""


THRESHOLDS = Thresholds()
FEWEST = THRESHOLDS.enough  # the held-out photos that each class should have
BUDGET = 0.03  # the accuracy that a class may lose for no gain, until the user sets another
