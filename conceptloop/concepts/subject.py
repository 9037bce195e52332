"""Learns the subject from a few outlined photos. Boxes and loose strokes snap to the thing."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from conceptloop.concepts.cells import agree
from conceptloop.concepts.detector import regress
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.layers import find_layers
from conceptloop.concepts.regions import Scaling, Sight
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.errors import Refusal
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, sample_rows
from conceptloop.runtime.passes import fast_passes

# An outline is an int8 picture of these.
UNSAID, THING, NOT, AROUND = 0, 1, -1, 2  # `AROUND` fills a box or a loop that holds the thing

_MOST = 96  # outlines to learn from
_CELLS = 12_000  # of them all
_PLACE_SAY = 0.6
_SURE = 12  # in logits
_SNAPS = 3
_DECAY = 0.0005
_SNAP_DECAY = 0.004  # with less, the fit would learn a box's corners by heart
_BALANCE = 0.7  # at 1 the subject weighs as much as the rest, and at 0 as much as its area


def exact(mask: np.ndarray) -> np.ndarray:
    """The outline of a mask that is right as it is."""
    return np.where(mask, THING, NOT).astype(np.int8)


def learn_subject(
    model: Classifier,
    data: Dataset,
    outlines: Mapping[int, np.ndarray],
    *,
    general: GeneralNetwork | None = None,
    outside: bool = False,
) -> Segmenter:
    """The result's masks are 1 on the subject and 0 elsewhere or, with `outside`, the other way round.

    `outlines[row]` may be exact, or say only where a stroke ran or what a box holds. What it leaves open is
    settled in turns with the fit. `general` takes the place of the model's own layers.
    """
    rows = np.array(sorted(outlines))
    if not any((outline > 0).any() for outline in outlines.values()):
        raise Refusal("Outline the subject in at least one photo first.")
    rows = rows[sample_rows(np.array([(outlines[row] > 0).any() for row in rows]), _MOST)]
    sight, found = Sight.of(find_layers(model, data.size), general), []
    with fast_passes(model, data.size):
        for done, batch in batches(data.take(rows), model.device):
            cells, parts, likeness = sight.describe(model, batch.pictures)
            beliefs = torch.from_numpy(np.stack([_belief(outlines[row]) for row in rows[done]]))
            found.append((torch.cat(parts, 2), likeness, cells.mean(beliefs[:, None].to(model.device))))
    points, likeness, beliefs = (torch.cat(column) for column in zip(*found, strict=True))
    scaling = Scaling.of(points.flatten(0, 1), [part.shape[2] for part in parts], place_say=_PLACE_SAY)
    points, chances = scaling(points), beliefs

    loose = [np.isin(outlines[row], (UNSAID, AROUND)).any() for row in rows]
    for _ in range(_SNAPS if any(loose) else 0):
        weights, bias = _fit(points, chances, _SNAP_DECAY)
        logits = points @ weights + bias + beliefs.logit().clamp(-_SURE, _SURE)
        snapped = agree(torch.stack([torch.zeros_like(logits), logits], 2), likeness)[..., 1]
        chances = torch.where(torch.tensor(loose, device=model.device)[:, None], snapped, beliefs)
    weights, bias = _fit(points, chances, _DECAY)
    sides = torch.arange(2, device=model.device)
    concepts = 1 - sides if outside else sides
    return Segmenter.of_regions(scaling.regions(sight, weights * sides[:, None], bias * sides, concepts))


def _belief(outline: np.ndarray) -> np.ndarray:
    """The chance that each pixel is the thing, from the outline alone."""
    belief = np.zeros(outline.shape, np.float32)
    thing, around = outline == THING, outline == AROUND
    if around.any():  # the deeper inside a box, the likelier
        pieces, count = ndimage.label(around | thing)
        depth = ndimage.distance_transform_edt(np.pad(pieces > 0, 1))[1:-1, 1:-1]
        deepest = np.array([1, *ndimage.maximum(depth, pieces, range(1, count + 1))])
        belief[around] = (0.3 + 0.6 * np.sqrt(depth / deepest[pieces]))[around]
    elif thing.any() and (outline == UNSAID).any():  # the nearer to a stroke, for its length, the likelier
        reach = 0.6 * np.argwhere(thing).std(0).sum() + 1
        belief[:] = 0.02 + 0.9 * np.exp(-np.square(ndimage.distance_transform_edt(~thing) / reach))
    belief[thing], belief[outline == NOT] = 1, 0
    return belief


def _fit(points: Tensor, chances: Tensor, decay: float) -> tuple[Tensor, Tensor]:
    drawn = torch.randperm(chances.numel(), generator=torch.Generator().manual_seed(0))[:_CELLS]
    points, chances = points.flatten(0, 1)[drawn], chances.flatten()[drawn]
    inside, outside = (side / (side.mean() + 1e-6) ** _BALANCE for side in (chances, 1 - chances))
    total = (inside + outside).sum()
    return regress(points, inside / total, outside / total, decay=decay)
