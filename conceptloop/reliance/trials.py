"""The edits that test a model's reliance on a region, each with its control. For review and check alike.

A student can pass the edits that it was trained on and still fail on real pictures. So these are made
differently from the repair's: wider holes with grain in them, mattes in place of seams, and hard outlines.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptloop.reliance import edits
from conceptloop.reliance.census import Census
from conceptloop.runtime.data import Batch, Dataset, load
from conceptloop.thresholds import THRESHOLDS

# "widened" also erases what lies around a mark: whatever its mask missed survives every other edit.
Change = Literal["erased", "added", "widened"]
# A mark is small. Of the large concepts, an outer one is background and an inner one belongs to the subject.
Shape = Literal["mark", "outer", "inner", "look"]


@dataclass(frozen=True)
class Target:
    """What an edit is aimed at."""

    concepts: list[int]
    shape: Shape
    home: int  # the class that shows most of it
    least_area: float  # a picture with more of it carries it
    spared: Sequence[int] = ()  # for a halo, the concept inside it

    def carriers(self, census: Census) -> np.ndarray:
        return census.area(self.concepts) > self.least_area

    def takes(self, change: Change, census: Census) -> np.ndarray:
        """Which pictures this change can be made to."""
        carriers, nobody = self.carriers(census), np.zeros(len(census.labels), bool)
        if change == "widened":
            return carriers if self.shape == "mark" else nobody
        if change == "erased":
            return carriers
        if self.shape == "mark":  # where every class has the mark, one class's takes the place of another's
            return ~carriers | (census.labels != self.home)
        return nobody if self.shape == "inner" else ~carriers  # pasting a subject would hide the one there


class Tester:
    """`census` is that of the `donors`. No edit hides a `protected` concept."""

    def __init__(
        self, donors: Dataset, census: Census, device: torch.device, protected: Sequence[int] = ()
    ) -> None:
        self._donors, self._census, self._device, self._protected = donors, census, device, protected
        self._rim = edits.rim(donors.size)
        self.shown = [concept for concept in np.flatnonzero(census.areas.any(0)).tolist() if concept]
        self.outer = [concept for concept in self.shown if census.is_outer([concept])]
        tiny = [concept for concept in self.shown if census.usual_area([concept]) <= THRESHOLDS.hidden]
        self._telling = [concept for concept in tiny if census.lacking([concept]).any()]

    def target(self, concepts: list[int], shape: Shape | None = None, spared: Sequence[int] = ()) -> Target:
        census = self._census
        shape = shape or (
            "mark" if census.is_small(concepts) else "outer" if census.is_outer(concepts) else "inner"
        )
        return Target(concepts, shape, census.home(concepts), census.least_area(concepts), spared)

    def edit(
        self, target: Target, change: Change, batch: Batch, rng: np.random.Generator, *, control: bool = False
    ) -> Tensor:
        """The edited pictures. With the same state of `rng`, a control has the shape of its edit.

        It makes the same hole somewhere else, or brings what the picture's own class shows there.
        """
        labels = batch.labels.cpu().numpy()
        if target.shape == "inner" or (target.shape == "mark" and change != "added"):
            return self._erase(target, change, batch, control)
        given = self._draw(target, labels, rng, same_class=False, carrying=change == "added")
        alike = self._draw(target, labels, rng, same_class=True, carrying=change != "added")
        if target.shape == "mark":
            return self._paste(target, batch, self._load(given), control)
        source = self._load(alike if control else given)
        if target.shape == "look":
            return edits.relight(batch.pictures, source.pictures)
        background = self.outer + target.concepts
        if change == "added":
            shown = edits.region_of((self._load(given) if control else source).masks, target.concepts)
            region = edits.grow(shown, self._rim) & edits.region_of(batch.masks, background)
        else:
            region = edits.grow(edits.region_of(batch.masks, target.concepts), 1)
        behind = edits.region_of(source.masks, background)
        subject = edits.grow(~behind, 1) & behind.any((2, 3), keepdim=True)
        return edits.blend(
            batch.pictures, self._fill(source.pictures, subject), region & self._free(target, batch)
        )

    def _erase(self, target: Target, change: Change, batch: Batch, control: bool) -> Tensor:
        region = edits.grow(self._region(target, batch), 1)
        hole = edits.grow(region, 4 * self._rim) if change == "widened" else region
        if control:
            elsewhere = hole.roll((hole.shape[2] // 3, hole.shape[3] // 3), (2, 3))
            hole = elsewhere | region if change == "widened" else elsewhere & ~region
        if change == "erased":
            hole &= ~edits.region_of(batch.masks, self._marks_on(target))
        return self._fill(batch.pictures, hole & self._free(target, batch))

    def _marks_on(self, target: Target) -> list[int]:
        """Tiny concepts that tell the class. Erasing a larger neighbour must not take one along."""
        if self._census.usual_area(target.concepts) <= THRESHOLDS.hidden:
            return []
        return [concept for concept in self._telling if concept not in target.concepts]

    def _paste(self, target: Target, batch: Batch, donors: Batch, control: bool) -> Tensor:
        """A seam would look like a defect, whatever lies inside it. So only what stands out is pasted."""
        pictures, free = batch.pictures, self._free(target, batch)
        if edits.region_of(batch.masks, target.concepts).any():
            pictures = self._fill(pictures, self._region(target, batch) & free)
        region = self._region(target, donors)
        exact = region & ~edits.grow(~region, self._rim) & free
        sources = edits.fill(pictures, exact) if control else donors.pictures
        return edits.blend(pictures, sources, edits.matte(donors.pictures, region) * exact)

    def _region(self, target: Target, batch: Batch) -> Tensor:
        region = edits.complete(batch.pictures, edits.region_of(batch.masks, target.concepts))
        if target.spared:
            region &= ~edits.complete(batch.pictures, edits.region_of(batch.masks, target.spared))
        return region

    def _free(self, target: Target, batch: Batch) -> Tensor:
        protected = [concept for concept in self._protected if concept not in target.concepts]
        return edits.unprotected(batch.masks, protected, target.concepts if target.shape == "mark" else [])

    def _fill(self, pictures: Tensor, holes: Tensor) -> Tensor:
        filled = edits.fill(pictures, holes)
        # The grain comes from beside the hole, capped so that no edge or defect comes with it.
        grain = filled - edits.blur(filled, 1)
        cap = grain.abs().mean((1, 2, 3), keepdim=True)
        grain = grain.roll((4 * self._rim, 4 * self._rim), (2, 3)).clamp(-cap, cap)
        return (filled + grain * holes).clamp(0, 1)

    def _draw(
        self,
        target: Target,
        labels: np.ndarray,
        rng: np.random.Generator,
        *,
        same_class: bool,
        carrying: bool,
    ) -> np.ndarray:
        """A donor for each picture. Where nobody meets both wishes, a paste needs a carrier most of all."""
        shown, drawn = target.carriers(self._census) == carrying, np.empty(len(labels), int)
        for label in np.unique(labels):
            of_class = (self._census.labels == label) == same_class
            pasting = carrying and not same_class
            home = shown & of_class & (self._census.labels == target.home) & pasting
            wishes = home, shown & of_class, shown & pasting, of_class, np.ones_like(shown)
            pool = next(np.flatnonzero(wish) for wish in wishes if wish.any())
            drawn[labels == label] = rng.choice(pool, (labels == label).sum())
        return drawn

    def _load(self, rows: np.ndarray) -> Batch:
        return load(self._donors, rows, self._device)
