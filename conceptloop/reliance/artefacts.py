"""Flagged concepts, grouped into the things that they are parts of."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL, Census
from conceptloop.runtime.data import Batch, Dataset, sample_rows

_SAMPLE = 2000  # pictures that donors are drawn from
_TOUCHING = 0.2  # of a concept's border: with this much in common, two are parts of one thing
_PIECE = 0.04  # where the flagged concepts make a region together, more is taken for a piece of it
_THIN, _THIN_AREA = 0.05, 0.2  # a frame or a grid can be filled although it is not small
_HIDDEN = 0.03  # of the picture: a hole or a paste could hide a whole concept of this size
_REGION = 0.75  # more of the picture cannot be replaced without replacing the label too

Kind = Literal["spot", "region", "look"]


@dataclass(frozen=True)
class Artefact:
    """A spot is erased and pasted; a region is replaced by another picture's; a look is the whole picture."""

    concepts: list[int]
    kind: Kind
    least_area: float  # a picture with more of it is a carrier
    carriers: np.ndarray  # rows of the dataset
    even: bool  # every class has it at least half as often as any other
    stand_ins: list[int]  # what takes a region's place in the other pictures, as the other backdrop does

    def region(self, masks: Tensor) -> Tensor:
        return edits.region_of(masks, self.concepts)

    def place(self, masks: Tensor) -> Tensor:
        """Where the region is, or would be."""
        return edits.region_of(masks, self.concepts + self.stand_ins)

    def backdrop(self, donors: Batch) -> Tensor:
        """What the donors show in the region's place, continued over the rest of the picture."""
        place = self.place(donors.masks)
        return edits.fill(donors.pictures, edits.grow(~place, 1) & self.carried(place))

    def carried(self, region: Tensor) -> Tensor:
        """Bool `[B, 1, 1, 1]`: whether each picture's region is more than stray pixels."""
        return region.sum((2, 3), keepdim=True) > self.least_area * region[0].numel()


@dataclass(frozen=True)
class Plan:
    artefacts: list[Artefact]
    protected: list[int]  # small approved concepts

    def free(self, masks: Tensor) -> Tensor:
        """The pixels that an edit may change. A spot's soft edge is the spot's, whichever mask it fell to."""
        spots = [
            concept for artefact in self.artefacts if artefact.kind == "spot" for concept in artefact.concepts
        ]
        return ~edits.region_of(masks, self.protected) | edits.grow(edits.region_of(masks, spots), 1)

    @classmethod
    def of(cls, data: Dataset, guidance: Guidance) -> "Plan":
        rows = sample_rows(data.labels, _SAMPLE)
        census = Census.of(data.take(rows))
        cut = [concept for concept in guidance.to_cut if census.area([concept]).any()]
        groups = _touching(census, cut)
        spots = [group for group in groups if _fillable(census, cut) or census.usual_area(group) <= _PIECE]
        wide = [concept for group in groups if group not in spots for concept in group]

        def artefact(concepts: list[int], kind: Kind) -> Artefact:
            stand_ins = _stand_ins(data.take(rows), census, concepts) if kind == "region" else []
            carriers = census.carriers(concepts)
            shares = census.by_class(carriers)[np.unique(census.labels)]
            even = bool(shares.min() >= shares.max() / 2)
            return Artefact(concepts, kind, census.least_area(concepts), rows[carriers], even, stand_ins)

        artefacts = (
            [artefact(wide, "look" if census.usual_area(wide) > _REGION else "region")] if wide else []
        )
        artefacts += [artefact(group, "spot") for group in spots]
        own = [
            concept for concept in guidance.approved if guidance.halos.get(concept) not in guidance.flagged
        ]
        return cls(artefacts, [concept for concept in own if census.usual_area([concept]) <= _HIDDEN])


def _fillable(census: Census, concepts: list[int]) -> bool:
    return census.usual_area(concepts) <= (_THIN_AREA if census.thickness(concepts) <= _THIN else SMALL)


def _touching(census: Census, concepts: list[int]) -> list[list[int]]:
    if not concepts:
        return []
    links = [[census.border_share(one, other) >= _TOUCHING for other in concepts] for one in concepts]
    count, groups = connected_components(np.array(links), directed=False)
    return [[concepts[index] for index in np.flatnonzero(groups == group)] for group in range(count)]


def _stand_ins(data: Dataset, census: Census, concepts: list[int]) -> list[int]:
    """The concepts that, in pictures without the region, lie mostly where it lies in the others."""
    carriers = census.carriers(concepts)
    if carriers.all():
        return []
    rng = np.random.default_rng(0)
    having, lacking = (data.masks_at(rng.permutation(np.flatnonzero(c))[:64]) for c in (carriers, ~carriers))
    place = np.isin(having, concepts).mean(0) > 0.5
    inside = np.bincount(lacking[:, place].ravel(), minlength=census.areas.shape[1])
    anywhere = np.bincount(lacking.ravel(), minlength=len(inside))
    return [int(concept) for concept in np.flatnonzero(inside > 0.7 * anywhere) if concept not in concepts]
