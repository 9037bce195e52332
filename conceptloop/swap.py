"""Concept swap: training edits that make the flagged concepts useless for predicting the label.

No trace of an edit may predict the label either. So every picture gets every kind of edit, with donors
that are drawn without looking at its label.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptloop import edits
from conceptloop.artefacts import Artefact, Plan
from conceptloop.data import Batch, balanced_rows

PASTE = "mix"
RIM = 1.0
REGION = "replace"


@dataclass(frozen=True)
class Swap:
    plan: Plan
    labels: np.ndarray  # of the dataset that the donors come from

    def draw_donors(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of `count` donors for each artefact in turn."""
        drawn = [
            rng.choice(artefact.carriers, count)
            if artefact.kind == "spot" or (REGION == "spot" and artefact.kind == "region")
            else balanced_rows(self.labels, count, rng)
            for artefact in self.plan.artefacts
        ]
        return np.concatenate([np.zeros(0, int), *drawn])

    def __call__(self, batch: Batch, donors: Batch, *, pasted: int) -> Batch:
        """Edits a shuffled batch. Its first `pasted` pictures get the spots; the masks follow the edits."""
        count, size = len(batch.labels), (batch.masks.shape[2], batch.masks.shape[3])
        rim = round(RIM * edits.rim(size))
        free = ~edits.region_of(batch.masks, self.plan.protected)
        pictures, masks = batch.pictures, batch.masks.clone()
        holes, spots = torch.zeros_like(free), []
        for place, artefact in enumerate(self.plan.artefacts):
            given = donors.part(slice(place * count, (place + 1) * count))
            own, theirs = artefact.region(batch.masks), artefact.region(given.masks)
            if artefact.kind == "look":
                pictures = edits.restyle(pictures, given.pictures)
            elif artefact.kind == "region" and REGION == "replace":
                region = edits.grow(own | (_decoy(artefact, theirs) & ~artefact.carried(own)), 1) & free
                pictures = edits.replace(pictures, region, given.pictures, theirs & artefact.carried(theirs))
            else:
                holes |= own | (theirs.roll(1, 0) & ~artefact.carried(own))
                masks.masked_fill_(own, 0)
                spots.append((given.part(slice(pasted)), theirs[:pasted]))
        if spots:
            pictures = edits.fill(pictures, edits.grow(holes, rim) & free)
        for given, theirs in spots if pasted else ():
            region = (
                edits.grow(theirs, rim) & free[:pasted] & ~edits.region_of(given.masks, self.plan.protected)
            )
            pictures[:pasted] = _paste(pictures[:pasted], given.pictures, region, theirs)
            masks[:pasted] = torch.where(edits.grow(region, 2 * rim), given.masks, masks[:pasted])
        return Batch(pictures, batch.labels, masks)


def _decoy(artefact: Artefact, regions: Tensor) -> Tensor:
    """For each picture, the region of a carrier among the donors."""
    odds = artefact.carried(regions).flatten() * (
        1 + torch.rand(len(regions), len(regions), device=regions.device)
    )
    return regions[odds.argmax(1)]


def _paste(pictures: Tensor, donors: Tensor, region: Tensor, exact: Tensor) -> Tensor:
    """Some pictures get the donor's pixels, and others only what the donor adds to its own surroundings.

    The first is right for an opaque thing but leaves a seam; the second has none, and suits a see-through one.
    """
    added = (pictures + donors - edits.fill(donors, region)).clamp(0, 1)
    choice = torch.rand(len(pictures), 1, 1, 1, device=pictures.device)
    if PASTE == "hard":
        return edits.blend(pictures, donors, region)
    if PASTE == "three":
        return edits.blend(
            pictures,
            torch.where(choice < 0.33, added, donors),
            torch.where(choice > 0.66, exact & region, region),
        )
    return edits.blend(pictures, torch.where(choice < 0.5, added, donors), region)
