"""Flagged concepts, grouped into the things that they are parts of."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from conceptloop import edits
from conceptloop.census import SMALL, Census
from conceptloop.data import Dataset, sample_rows
from conceptloop.guidance import Guidance

_SAMPLE = 2000  # pictures that donors are drawn from
_TOUCHING = 0.2  # of a concept's border: with this much in common, two are parts of one thing
_PIECE = 0.04  # where the flagged concepts are too large together, more is taken for a piece of a region
_REGION = 0.75  # more cannot be replaced without replacing the label too


@dataclass(frozen=True)
class Artefact:
    """A spot is erased and pasted; a region is replaced by another picture's; a look is the whole picture."""

    values: list[int]
    kind: Literal["spot", "region", "look"]
    least_area: float  # a picture with more of it is a carrier
    carriers: np.ndarray  # rows of the dataset

    def region(self, masks: Tensor) -> Tensor:
        return edits.region_of(masks, self.values)

    def carried(self, region: Tensor) -> Tensor:
        """Bool `[B, 1, 1, 1]`: whether each picture's region is more than stray pixels."""
        return region.sum((2, 3), keepdim=True) > self.least_area * region[0].numel()


@dataclass(frozen=True)
class Plan:
    artefacts: list[Artefact]
    protected: list[int]  # small approved concepts, whose pixels no edit touches

    @classmethod
    def of(cls, data: Dataset, guidance: Guidance) -> "Plan":
        rows = sample_rows(data.labels, _SAMPLE)
        census = Census.of(data.take(rows))
        groups = _touching(census, [value for value in guidance.to_cut if census.area([value]).any()])
        largest = SMALL if census.usual_area(guidance.to_cut) <= SMALL else _PIECE
        spots = [group for group in groups if census.usual_area(group) <= largest]
        wide = [value for group in groups if group not in spots for value in group]

        def artefact(values: list[int], kind: Literal["spot", "region", "look"]) -> Artefact:
            return Artefact(values, kind, census.least_area(values), rows[census.carriers(values)])

        artefacts = []
        if wide and census.usual_area(wide) > _REGION:
            artefacts.append(artefact(wide, "look"))
        elif wide:
            taken = [*guidance.flagged, *guidance.approved]
            artefacts.append(artefact(wide + _stand_ins(data.take(rows), census, wide, taken), "region"))
        artefacts += [artefact(group, "spot") for group in spots]
        return cls(artefacts, [value for value in guidance.approved if census.usual_area([value]) <= SMALL])


def _touching(census: Census, values: list[int]) -> list[list[int]]:
    if not values:
        return []
    links = [[census.border_share(one, other) >= _TOUCHING for other in values] for one in values]
    count, groups = connected_components(np.array(links), directed=False)
    return [[values[index] for index in np.flatnonzero(groups == group)] for group in range(count)]


def _stand_ins(data: Dataset, census: Census, values: list[int], taken: list[int]) -> list[int]:
    """Unrated concepts that take the region's place in the pictures without it, as the other backdrop does.

    Left alone, a sliver of one would give the label away as well as the region did.
    """
    carriers = census.carriers(values)
    if carriers.all():
        return []
    rng = np.random.default_rng(0)
    having, lacking = (data.masks_at(rng.permutation(np.flatnonzero(c))[:64]) for c in (carriers, ~carriers))
    place = np.isin(having, values).mean(0) > 0.5
    inside = np.bincount(lacking[:, place].ravel(), minlength=census.areas.shape[1])
    anywhere = np.bincount(lacking.ravel(), minlength=len(inside))
    takes_its_place = inside > 0.7 * anywhere
    comes_instead = census.areas[carriers].mean(0) < census.areas[~carriers].mean(0) / 3
    return [
        int(value) for value in np.flatnonzero(takes_its_place & comes_instead) if value not in (0, *taken)
    ]
