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
from conceptloop.concepts.outlines import AROUND, NOT, THING, UNSAID
from conceptloop.concepts.refine import point
from conceptloop.concepts.regions import Scaling, Sight
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.errors import Refusal
from conceptloop.reliance.census import SPECK
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, sample_rows
from conceptloop.runtime.passes import fast_passes

MOST_OUTLINES = 96  # to learn from
_CELLS = 12_000  # of them all
_PLACE_SAY = 0.6
_THIN = 0.05  # of the picture's side, from a thing's middle to its edge: about one cell
_SURE = 12  # in logits
_SNAPS = 3
_DECAY = 0.0005
_SNAP_DECAY = 0.004  # with less, the fit would learn a box's corners by heart
_BALANCE = 0.7  # at 1 the subject weighs as much as the rest, and at 0 as much as its area


def learn_thing(
    model: Classifier,
    data: Dataset,
    outlines: Mapping[int, np.ndarray],
    *,
    general: GeneralNetwork | None = None,
) -> Segmenter:
    """Whatever the outlines show. What is too thin for cells is learned pixel by pixel, as a mark."""
    depths = [_depth(outline > 0).max() for outline in outlines.values() if (outline > 0).any()]
    if depths and np.median(depths) >= _THIN * min(data.size):
        return learn_subject(model, data, outlines, general=general)
    return point(model, data, {row: o.clip(min=0) if (o > 0).any() else o for row, o in outlines.items()})


def snap_boxes(outline: np.ndarray, found: np.ndarray) -> np.ndarray:
    """What was `found` inside each of the outline's boxes, or the whole box if that is next to nothing."""
    boxes, count = ndimage.label(outline == AROUND)
    missed = np.array([0, *(ndimage.mean(found, boxes, range(1, count + 1)) < SPECK)], bool)
    return (boxes > 0) & (found | missed[boxes])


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
    rows = rows[sample_rows(np.array([(outlines[row] > 0).any() for row in rows]), MOST_OUTLINES)]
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
    subject = Segmenter.of_regions(scaling.regions(sight, weights * sides[:, None], bias * sides, sides))
    return subject.inverted() if outside else subject


def _belief(outline: np.ndarray) -> np.ndarray:
    """The chance that each pixel is the thing, from the outline alone."""
    belief = np.zeros(outline.shape, np.float32)
    thing, around = outline == THING, outline == AROUND
    if thing.any() and (outline == UNSAID).any():  # the nearer to a stroke, for its length, the likelier
        reach = 0.6 * np.argwhere(thing).std(0).sum() + 1
        belief[:] = 0.02 + 0.9 * np.exp(-np.square(ndimage.distance_transform_edt(~thing) / reach))
    elif not around.any():  # nobody said where it is
        belief[:] = 0.5
    if around.any():  # the deeper inside a box, the likelier
        (pieces, count), depth = ndimage.label(outline > 0), _depth(outline > 0)
        deepest = np.array([1, *ndimage.maximum(depth, pieces, range(1, count + 1))])
        belief = np.maximum(belief, around * (0.3 + 0.6 * np.sqrt(depth / deepest[pieces])), dtype=np.float32)
    belief[thing], belief[outline == NOT] = 1, 0
    return belief


def _depth(region: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]


def _fit(points: Tensor, chances: Tensor, decay: float) -> tuple[Tensor, Tensor]:
    drawn = torch.randperm(chances.numel(), generator=torch.Generator().manual_seed(0))[:_CELLS]
    points, chances = points.flatten(0, 1)[drawn], chances.flatten()[drawn]
    inside, outside = (side / (side.mean() + 1e-6) ** _BALANCE for side in (chances, 1 - chances))
    total = (inside + outside).sum()
    return regress(points, inside / total, outside / total, decay=decay)
