"""Concept swap: training edits that make the flagged concepts useless for predicting the label.

No trace of an edit may predict the label either. So every picture gets every kind of edit, with donors
that are drawn without looking at its label.
"""

import numpy as np
import torch
from torch import Tensor

from conceptloop.reliance import edits
from conceptloop.reliance.artefacts import Artefact, Plan
from conceptloop.runtime.data import Batch, Dataset, balanced_rows, load

_OUTLINES = 128  # of a region, for the pictures that lack it to choose from


class Swap:
    def __init__(self, plan: Plan, data: Dataset, device: torch.device) -> None:
        """`data` is where the donors come from."""
        self.plan, self._labels, self._rim = plan, data.labels, edits.rim(data.size)
        for artefact in plan.artefacts:
            if artefact.kind == "region":  # a plan has at most one
                rows = np.random.default_rng(0).permutation(artefact.carriers)[:_OUTLINES]
                self._outlines = artefact.region(load(data, rows, device).masks)

    def draw_donors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of `count` donors for each artefact in turn."""
        drawn = [
            rng.choice(artefact.carriers, count)
            if artefact.kind == "spot"
            else balanced_rows(self._labels, count, rng)
            for artefact in self.plan.artefacts
        ]
        return np.concatenate([np.zeros(0, int), *drawn])

    def __call__(self, batch: Batch, donors: Batch, *, pasted: int) -> Batch:
        """Edits a shuffled batch. Its first `pasted` pictures get the spots; the masks follow the edits."""
        count = len(batch.labels)
        free = self.plan.free(batch.masks)
        pictures, masks = batch.pictures, batch.masks.clone()
        holes, spots = torch.zeros_like(free), []
        for place, artefact in enumerate(self.plan.artefacts):
            given = donors.part(slice(place * count, (place + 1) * count))
            if artefact.kind == "look":
                pictures = edits.restyle(pictures, given.pictures)
            elif artefact.kind == "region":
                region = edits.blur(edits.grow(self._outline(artefact, batch.masks), self._rim).float(), 1)
                pictures = edits.blend(pictures, artefact.backdrop(given), region * free)
            else:
                own = artefact.region(batch.masks)
                theirs = edits.complete(given.pictures, artefact.region(given.masks))
                holes |= edits.complete(batch.pictures, own) | (theirs.roll(1, 0) & ~artefact.carried(own))
                masks.masked_fill_(own, 0)
                spots.append((given.part(slice(pasted)), theirs[:pasted]))
        if spots:
            pictures = edits.fill(pictures, holes & free)
        for given, theirs in spots if pasted else ():
            region = theirs & free[:pasted] & self.plan.free(given.masks)
            pictures[:pasted] = _paste(pictures[:pasted], given.pictures, region)
            masks[:pasted] = torch.where(region, given.masks, masks[:pasted])
        return Batch(pictures, batch.labels, masks)

    def _outline(self, artefact: Artefact, masks: Tensor) -> Tensor:
        """Each picture's own region or, if it has none, the carrier's outline that fits it best."""
        own = artefact.region(masks)
        places, outlines = (
            r[:, 0, ::2, ::2].flatten(1).float() for r in (artefact.place(masks), self._outlines)
        )
        shared = places @ outlines.T
        fit = shared / (places.sum(1, keepdim=True) + outlines.sum(1) - shared + 1)
        best = self._outlines[(fit + 0.01 * torch.rand_like(fit)).argmax(1)]
        return own | (best & ~artefact.carried(own))


def _paste(pictures: Tensor, donors: Tensor, region: Tensor) -> Tensor:
    """Some pictures get the donor's pixels, and others only what the donor adds to its own surroundings.

    The first suits an opaque thing but leaves a seam. The second has none, and suits a see-through one.
    """
    half = len(pictures) // 2
    added = (pictures[:half] + donors[:half] - edits.fill(donors[:half], region[:half])).clamp(0, 1)
    return edits.blend(pictures, torch.cat([added, donors[half:]]), region)
