"""The edits that test a model's reliance on artefacts.

A student can pass the edits that it was trained on and still fail on real pictures. So these are made
differently from `swap`'s: wider holes with grain in them, and mattes in place of seams.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from conceptloop.reliance import edits
from conceptloop.reliance.artefacts import Artefact, Plan
from conceptloop.reliance.estimate import Edit
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, load
from conceptloop.runtime.passes import fast_passes

_EXCUSED = 0.15  # of the decisions: a teacher that takes any hole for a defect may well use the spot too


def sway(model: Classifier, data: Dataset, donors: Dataset, plan: Plan) -> float:
    """The share of decisions that the most telling edit changes, net of its control."""
    editor, changed = Editor(plan, donors, model.device), Counter[tuple[Edit, int]]()
    with fast_passes(model, data.size), torch.no_grad():
        for rows, batch in batches(data, model.device):
            plain = model(batch.pictures).argmax(1)
            for edit, concepts, pictures in editor.edit(batch, data.labels[rows]):
                changed[edit, concepts[0]] += int((model(pictures).argmax(1) != plain).sum())
    upset = min((count for (edit, _), count in changed.items() if edit == "control"), default=0)
    if any(artefact.kind == "spot" for artefact in plan.artefacts):
        upset = min(upset, int(_EXCUSED * len(data)))
    return (max(changed.values(), default=0) - upset) / len(data)


class Editor:
    def __init__(self, plan: Plan, donors: Dataset, device: torch.device) -> None:
        self._plan, self._donors, self._device = plan, donors, device
        self._rng = np.random.default_rng(0)
        self._rim = edits.rim(donors.size)

    def edit(self, batch: Batch, labels: np.ndarray) -> Iterator[tuple[Edit, list[int], Tensor]]:
        free = self._plan.free(batch.masks)
        spots = [artefact for artefact in self._plan.artefacts if artefact.kind == "spot"]
        if spots:
            concepts = [concept for spot in spots for concept in spot.concepts]
            erased = self._erase(
                batch.pictures, edits.complete(batch.pictures, edits.region_of(batch.masks, concepts)), free
            )
            yield "erased", concepts, erased
            shapes = torch.zeros_like(free)
            for spot in spots:
                given = load(self._donors, self._rng.choice(spot.carriers, len(labels)), self._device)
                shapes |= (region := edits.complete(given.pictures, spot.region(given.masks)))
                alpha = edits.matte(given.pictures, region)
                yield "added", spot.concepts, edits.blend(erased, given.pictures, alpha * free)
            yield "control", concepts, self._erase(batch.pictures, shapes, free)
        for wide in self._plan.artefacts:
            if wide.kind != "spot":
                yield "added", wide.concepts, self._exchange(wide, batch, labels, free, same_class=False)
                yield "control", wide.concepts, self._exchange(wide, batch, labels, free, same_class=True)

    def _erase(self, pictures: Tensor, region: Tensor, free: Tensor) -> Tensor:
        filled = edits.fill(pictures, holes := edits.grow(region, 1) & free)
        # The grain comes from beside the hole, capped so that no edge or defect comes with it.
        grain = filled - edits.blur(filled, 1)
        cap = grain.abs().mean((1, 2, 3), keepdim=True)
        grain = grain.roll((4 * self._rim, 4 * self._rim), (2, 3)).clamp(-cap, cap)
        return (filled + grain * holes).clamp(0, 1)

    def _exchange(
        self, artefact: Artefact, batch: Batch, labels: np.ndarray, free: Tensor, *, same_class: bool
    ) -> Tensor:
        """Gives each picture the region or look of a picture from another class or, as a control, its own."""
        everyone = self._donors.labels
        pools = {label: np.flatnonzero((everyone == label) == same_class) for label in np.unique(labels)}
        rows = [self._rng.choice(pools[label] if len(pools[label]) else len(everyone)) for label in labels]
        given = load(self._donors, np.array(rows), self._device)
        if artefact.kind == "look":
            return edits.relight(batch.pictures, given.pictures)
        # A picture without the region takes the donor's outline too: a student may have learned that instead.
        own, theirs = artefact.region(batch.masks), artefact.region(given.masks)
        region = edits.grow(torch.where(artefact.carried(own), own, own | theirs), self._rim)
        return edits.blend(batch.pictures, artefact.backdrop(given), edits.blur(region.float(), 1) * free)
