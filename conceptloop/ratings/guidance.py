"""What the expert said about the concepts, by concept id. Needs no torch."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from conceptloop.conditions.condition import Condition

FLAG_LIMIT = 0.25  # a rating up to this flags its concept: it is always acted on


@dataclass(frozen=True)
class Guidance:
    ratings: Mapping[int, float]
    fine: Collection[int] = ()  # called fine as it is
    halos: Mapping[int, int] = field(default_factory=dict)  # a halo, and the concept that it surrounds
    effects: Mapping[int, float] = field(default_factory=dict)  # what the review showed for each concept
    areas: Mapping[int, float] = field(default_factory=dict)  # and its area there, before others lay on it
    conditions: Mapping[int, Condition] = field(default_factory=dict)  # the concepts that have no mask

    @property
    def flagged(self) -> list[int]:
        return sorted(concept for concept, rating in self.ratings.items() if rating <= FLAG_LIMIT)

    @property
    def to_cut(self) -> list[int]:
        """The flagged regions, less their halos: cutting one out would only hide what lies under it."""
        flagged = [concept for concept in self.flagged if concept not in self.conditions]
        return [concept for concept in flagged if self.halos.get(concept) not in flagged]

    @property
    def flagged_conditions(self) -> dict[int, Condition]:
        return {concept: self.conditions[concept] for concept in self.flagged if concept in self.conditions}

    @property
    def region_ratings(self) -> dict[int, float]:
        """What IAS and the CoRe term go by: a condition has no mask, and so no importance."""
        return {concept: rating for concept, rating in self.ratings.items() if concept not in self.conditions}

    @property
    def approved(self) -> list[int]:
        return sorted({*self.fine, *self.ratings} - set(self.flagged))
