"""Concept swap: training edits that make the flagged regions useless for predicting the label.

No trace of an edit may predict the label either. So every picture gets every kind of edit, with donors
that are drawn without looking at its label.
"""

import numpy as np
import torch
from torch import Tensor

from conceptloop.ratings.plan import Plan
from conceptloop.reliance import edits
from conceptloop.reliance.importance import CONCEPT_IDS
from conceptloop.runtime.data import Batch, Dataset, balanced_rows, load
from conceptloop.thresholds import THRESHOLDS

_OUTLINES = 128  # of the surroundings, for the pictures that lack them to choose from
_NEAREST = 3  # of those outlines, to draw from
_ALONG = 0.75  # the chance that each of a donor's marks comes along, so that marks also show one by one


class Swap:
    def __init__(self, plan: Plan, data: Dataset, device: torch.device) -> None:
        """`data` is where the donors come from."""
        self._marks = _Marks(plan, device) if plan.marks else None
        self._surroundings = _Surroundings(plan, data, device) if plan.surroundings else None
        self.kinds = bool(self._marks) + bool(self._surroundings)

    def draw_donors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of `count` donors for each kind of edit in turn."""
        drawn = [part.draw(count, rng) for part in (self._marks, self._surroundings) if part]
        return np.concatenate([np.zeros(0, int), *drawn])

    def __call__(self, batch: Batch, donors: Batch, *, pasted: int) -> Batch:
        """Edits a shuffled batch. Its first `pasted` pictures get the marks, whose masks follow them."""
        count, edited = len(batch.labels), batch
        if self._marks:
            edited, shapes = self._marks.erase(batch, donors.part(slice(count)))
        if self._surroundings:
            given = donors.part(slice(-count, None))
            edited = edited._replace(pictures=self._surroundings.exchange(edited.pictures, batch, given))
        if self._marks and pasted:
            self._marks.paste(edited.part(slice(pasted)), donors.part(slice(pasted)), shapes[:pasted])
        return edited


class _Marks:
    """Each is erased from every picture and pasted into half of them, a rare one as often as a common one."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self._concepts, self._protected = plan.marked, plan.protected
        self._carriers = [plan.rows[plan.census.carriers(mark)] for mark in plan.marks]
        self._least = [(mark, plan.census.least_area(mark)) for mark in plan.marks]
        self._mark_of = torch.zeros(CONCEPT_IDS, dtype=torch.long, device=device)
        for place, mark in enumerate(plan.marks, 1):
            self._mark_of[mark] = place

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.array(
            [rng.choice(self._carriers[mark]) for mark in rng.integers(len(self._carriers), size=count)]
        )

    def erase(self, batch: Batch, donors: Batch) -> tuple[Batch, Tensor]:
        """A picture that lacks a mark gets a hole in the shape of a donor's. Gives those shapes too."""
        marked = edits.region_of(batch.masks, self._concepts)
        theirs = self._mark_of[donors.masks.long()]
        lacking = [~_carries(edits.region_of(batch.masks, mark), least) for mark, least in self._least]
        decoys = self._chosen(theirs.roll(1, 0), torch.cat(lacking, 1).flatten(1))
        holes = edits.complete(batch.pictures, marked) | edits.complete(donors.pictures.roll(1, 0), decoys)
        pictures = edits.fill(batch.pictures, holes & self._free(batch.masks))
        along = torch.rand(len(theirs), len(self._least), device=theirs.device) < _ALONG
        shapes = self._chosen(theirs, along | (len(self._least) == 1))
        return Batch(pictures, batch.labels, batch.masks.masked_fill(marked, 0)), shapes

    def paste(self, batch: Batch, donors: Batch, shapes: Tensor) -> None:
        """In place. Some pictures get the donor's pixels, and others only what it adds to its surroundings.

        The first suits an opaque thing but leaves a seam. The second has none, and suits a see-through one.
        """
        region = edits.complete(donors.pictures, shapes) & self._free(batch.masks) & self._free(donors.masks)
        half = slice(len(region) // 2)
        sources = donors.pictures.clone()
        sources[half] += batch.pictures[half] - edits.fill(donors.pictures[half], region[half])
        batch.pictures.copy_(edits.blend(batch.pictures, sources.clamp(0, 1), region))
        batch.masks.copy_(torch.where(region, donors.masks, batch.masks))

    def _chosen(self, marks: Tensor, wanted: Tensor) -> Tensor:
        """The pixels of those marks that each picture wants, `[B, marks]`."""
        table = torch.nn.functional.pad(wanted, (1, 0))
        return table.gather(1, marks.flatten(1)).view_as(marks)

    def _free(self, masks: Tensor) -> Tensor:
        return edits.unprotected(masks, self._protected, self._concepts)


class _Surroundings:
    """The subject is kept, and laid before what a donor shows around its own."""

    def __init__(self, plan: Plan, data: Dataset, device: torch.device) -> None:
        census, flagged = plan.census, plan.surroundings
        self._plan, self._labels, self._rim = plan, data.labels, edits.rim(data.size)
        self._least, self._protected = census.least_area(flagged), plan.protected
        self._above = plan.marked + plan.halos
        subjects = np.resize(THRESHOLDS.speck * plan.subject_areas(), data.labels.max() + 1)
        self._least_subject = torch.from_numpy(subjects).float().to(device)
        # Where a class lacks the flagged surroundings, it shows others in their place. Those must go too.
        carriers = census.carriers(flagged)
        self._outlines, self._stand_ins = None, []
        if census.by_class(carriers)[np.unique(census.labels)].min() < THRESHOLDS.most:
            rows = np.random.default_rng(0).permutation(plan.rows[carriers])[:_OUTLINES]
            shown = load(data, rows, device)
            self._outlines, self._layouts = self._region(shown.masks, flagged), _layout(shown.pictures)
            others = [concept for concept in range(CONCEPT_IDS) if census.areas[:, concept].any()]
            inner = not census.is_outer(flagged)
            self._stand_ins = [
                c for c in others if c not in plan.approved and (inner or census.is_outer([c]))
            ]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return balanced_rows(self._labels, count, rng)

    def exchange(self, pictures: Tensor, batch: Batch, donors: Batch) -> Tensor:
        """`pictures` are those of `batch`, without their marks."""
        if self._plan.look:
            return edits.restyle(pictures, donors.pictures)
        region = self._region(batch.masks, self._plan.surroundings)
        region |= edits.fringe(pictures, region) & ~edits.region_of(batch.masks, self._plan.approved)
        behind = edits.region_of(donors.masks, self._plan.surroundings)
        if self._outlines is not None:
            region = self._like_a_carriers(region, batch)
            instead = edits.region_of(donors.masks, set(self._stand_ins) - set(self._above))
            behind |= instead & ~_carries(behind, self._least)
        # A picture in which no subject was found keeps its background, which must then hold the subject.
        found = (~region).float().mean((1, 2, 3)) >= self._least_subject[batch.labels]
        # The rim of old background goes too, to a depth that is drawn, so that no outline is the true one.
        deeper = torch.rand(len(region), 1, 1, 1, device=region.device) < 0.5
        region = edits.grow(region, 1) | (edits.grow(region, 1 + self._rim) & deeper)
        alpha = edits.blur(region.float(), 1) * ~edits.region_of(batch.masks, self._protected)
        backdrop = edits.fill(donors.pictures, edits.grow(~behind, self._rim))
        return edits.blend(pictures, backdrop, alpha * found.view(-1, 1, 1, 1))

    def _region(self, masks: Tensor, concepts: list[int]) -> Tensor:
        """What a mark covers belongs to whatever the mark lies on."""
        region = edits.region_of(masks, concepts)
        return (
            edits.fill(region.float(), edits.region_of(masks, self._above)) > 0.5 if self._above else region
        )

    def _like_a_carriers(self, region: Tensor, batch: Batch) -> Tensor:
        """Each picture also gets the outline of a carrier that is laid out like it.

        So do the carriers, or an outline that fits exactly would tell them from the others. Where it does
        not fit the picture's own background, only that background is taken.
        """
        assert self._outlines is not None
        likeness = _layout(batch.pictures) @ self._layouts.T
        nearest = likeness.topk(min(_NEAREST, len(self._layouts))).indices
        drawn = torch.randint(nearest.shape[1], (len(nearest), 1), device=nearest.device)
        outline = self._outlines[nearest.gather(1, drawn)[:, 0]]
        place = self._region(batch.masks, self._plan.surroundings + self._stand_ins)
        fits = (outline & place).sum((2, 3), keepdim=True) >= THRESHOLDS.most * outline.sum(
            (2, 3), keepdim=True
        )
        return region | (outline & (place | fits))


def _layout(pictures: Tensor) -> Tensor:
    """Where the edges are, at unit length."""
    edges = (pictures - edits.blur(pictures, 1)).abs().mean(1, keepdim=True).clamp(max=0.03)
    coarse = torch.nn.functional.interpolate(edges, (40, 40), mode="area").flatten(1)
    return torch.nn.functional.normalize(coarse - coarse.mean(1, keepdim=True))


def _carries(region: Tensor, least_area: float) -> Tensor:
    """Bool `[B, 1, 1, 1]`: whether each picture's region is more than stray pixels."""
    return region.sum((2, 3), keepdim=True) > least_area * region[0].numel()
