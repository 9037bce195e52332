"""What the expert said about the concepts, by concept id. Needs no torch."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

FLAG_LIMIT = 0.25  # a rating up to this flags its concept: it is always acted on


@dataclass(frozen=True)
class Guidance:
    ratings: Mapping[int, float]
    fine: Collection[int] = ()  # called fine as it is
    halos: Mapping[int, int] = field(default_factory=dict)  # a halo, and the concept that it surrounds

    @property
    def flagged(self) -> list[int]:
        return sorted(concept for concept, rating in self.ratings.items() if rating <= FLAG_LIMIT)

    @property
    def to_cut(self) -> list[int]:
        """The flagged concepts, less their halos: cutting one out would only hide what lies under it."""
        flagged = self.flagged
        return [concept for concept in flagged if self.halos.get(concept) not in flagged]

    @property
    def approved(self) -> list[int]:
        return sorted({*self.fine, *self.ratings} - set(self.flagged))
