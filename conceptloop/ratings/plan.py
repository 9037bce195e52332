"""What each flag is: a mark, a part of the surroundings, or a condition. For repair and check alike."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components

from conceptloop.conditions.condition import Condition
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Dataset, chunks, sample_rows
from conceptloop.thresholds import THRESHOLDS

_SAMPLE = 2000  # pictures that donors are drawn from


@dataclass(frozen=True)
class Plan:
    rows: np.ndarray  # the donors, among the training pictures
    census: Census  # of the donors
    marks: list[list[int]] = field(default_factory=list)  # each with the concepts that are its parts
    surroundings: list[int] = field(default_factory=list)
    # Where the surroundings leave no subject to keep, they are a look: only the colours are exchanged.
    look: bool = False
    halos: list[int] = field(default_factory=list)  # of the marks
    # Flags that mostly lie under another, as after a second extraction. What is left goes with that one.
    covered: list[int] = field(default_factory=list)
    approved: list[int] = field(default_factory=list)
    conditions: dict[int, Condition] = field(default_factory=dict)

    @property
    def marked(self) -> list[int]:
        return [concept for mark in self.marks for concept in mark]

    @property
    def protected(self) -> list[int]:
        """The approved concepts that an edit of something else could hide."""
        return [
            concept for concept in self.approved if self.census.usual_area([concept]) <= THRESHOLDS.hidden
        ]

    @property
    def probes(self) -> list[Condition]:
        return [condition for condition in self.conditions.values() if condition.probe]

    @property
    def edits(self) -> bool:
        return bool(self.marks or self.surroundings or self.probes)

    def subject_areas(self) -> np.ndarray:
        """Per class, the usual share of a picture that no flag covers."""
        left = 1 - self.census.area(self.surroundings + self.marked + self.halos)
        labels = self.census.labels
        return np.array(
            [np.median(left[labels == label]) if label in labels else 0 for label in range(labels.max() + 1)]
        )

    @classmethod
    def of(cls, data: Dataset, guidance: Guidance) -> "Plan":
        rows = sample_rows(data.labels, _SAMPLE)
        if len(rows) < len(data):
            rows = np.union1d(rows, _rare_carriers(data, guidance.to_cut))
        census = Census.of(data.take(rows))
        flags = [concept for concept in guidance.to_cut if census.area([concept]).any()]
        covered = [c for c in flags if census.usual_area([c]) < guidance.areas.get(c, 0) / 2]
        hosts = {c: max(flags, key=lambda other: census.border_share(c, other)) for c in covered}
        hosts = {c: host for c, host in hosts.items() if host not in covered and census.contacts[c, host]}
        marks = _marks(census, [concept for concept in flags if concept not in hosts], guidance)
        marks = [sorted(mark + [c for c, host in hosts.items() if host in mark]) for mark in marks]
        marked = [concept for mark in marks for concept in mark]
        surroundings = [concept for concept in flags if concept not in marked]
        approved = [
            concept
            for concept in guidance.approved
            if concept not in guidance.conditions and guidance.halos.get(concept) not in guidance.flagged
        ]
        halos = [halo for halo, inner in guidance.halos.items() if inner in marked and halo not in marked]
        look = bool(surroundings) and _is_look(census, surroundings, marked + halos)
        return cls(
            rows, census, marks, surroundings, look, halos, list(hosts), approved, guidance.flagged_conditions
        )


def _rare_carriers(data: Dataset, flags: list[int]) -> np.ndarray:
    """A sample of a large set could miss a rare concept, so this searches until each has some carriers."""
    found: dict[int, list[int]] = {concept: [] for concept in flags}
    order = np.random.default_rng(0).permutation(len(data))
    for part in chunks(len(data), 256):
        if not (wanted := [concept for concept, rows in found.items() if len(rows) < THRESHOLDS.enough]):
            break
        masks = data.masks_at(order[part])
        for concept in wanted:
            found[concept] += order[part][(masks == concept).any((1, 2))].tolist()
    return np.array([row for rows in found.values() for row in rows], int)


def _marks(census: Census, flags: list[int], guidance: Guidance) -> list[list[int]]:
    """The small flags, those with most effect first, for as long as one hole can take them all.

    Among flags that are too large for that, a small one is just a piece of its neighbours if it has no
    effect, or is itself a stretch of background.
    """

    def effect(concept: int) -> float:
        return guidance.effects.get(concept, 1.0)

    def is_piece(concept: int) -> bool:
        shared = sum(census.border_share(concept, other) for other in flags)
        backdrop = census.is_outer([concept]) and census.usual_area([concept]) > THRESHOLDS.hidden
        return (backdrop or effect(concept) < THRESHOLDS.reliance) and shared >= THRESHOLDS.touching

    crowded, small = bool(flags) and not census.is_small(flags), list[int]()
    for concept in sorted(flags, key=lambda concept: (-effect(concept), census.usual_area([concept]))):
        fits = census.is_small([concept]) and census.is_small([*small, concept])
        if not crowded or (fits and not is_piece(concept)):
            small.append(concept)
    if not small:
        return []
    links = [[_are_one(census, one, other) for other in small] for one in small]
    count, groups = connected_components(np.array(links), directed=False)
    return [sorted(small[index] for index in np.flatnonzero(groups == group)) for group in range(count)]


def _are_one(census: Census, one: int, other: int) -> bool:
    """Parts of one mark touch, and show in the same pictures: a sticker and its bar code."""
    shown = census.carriers([one]), census.carriers([other])
    together = (shown[0] & shown[1]).sum() >= THRESHOLDS.most * (shown[0] | shown[1]).sum()
    return bool(together and census.border_share(one, other) >= THRESHOLDS.touching)


def _is_look(census: Census, surroundings: list[int], marks: list[int]) -> bool:
    """It covers whole pictures, or most of one class's pictures and little of another's, as a tint does."""
    areas = census.by_class(census.area(surroundings + marks))[np.unique(census.labels)]
    lopsided = census.usual_area(surroundings) > THRESHOLDS.most and areas.min() < 1 - THRESHOLDS.most
    return bool(lopsided or (1 - areas.min()) * census.pixels < 1)
