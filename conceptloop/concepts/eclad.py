"""ECLAD: concepts are clusters of pixel descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.descriptors import Descriptors, draw_points
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.kmeans import kmeans
from conceptloop.concepts.layers import PIXELS, find_layers, tapped
from conceptloop.concepts.marks import find_marks
from conceptloop.concepts.regions import Sight
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.things import PICTURES, find_regions
from conceptloop.progress import Progress, silent, stage
from conceptloop.reliance import edits
from conceptloop.reliance.importance import sensitivity
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, sample_rows
from conceptloop.runtime.passes import fast_passes

FITTED = 400  # pictures that concepts are fitted and importance is measured on
_POINTS = 24_000
_SHADES = 6  # of each of red, green and blue
_RARE_COLOUR = 0.01  # a colour with this share of the pixels gets twice the odds
_RAREST = 30  # with more, the blended colours of a mark's edge outnumber the mark


@dataclass(frozen=True)
class Fit:
    """Fitting needs the model's sensitivities. They are kept, so importance costs no second backward pass."""

    segmenter: Segmenter
    rows: np.ndarray  # the sample
    sensitivities: Tensor  # bfloat16 [rows, 1, H, W]
    marks: Sequence[int] = ()  # the concepts that were found as marks


def fit_concepts(
    model: Classifier,
    data: Dataset,
    *,
    count: int | None = None,
    layers: Sequence[str] | None = None,
    general: GeneralNetwork | None = None,
    authors: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Fit:
    """Finds `count` concepts in a bounded sample of `data` or, without a count, as many as differ.

    Marks are small clusters of pixel descriptors, and lie on top of regions. `authors` follows the
    published ECLAD: points drawn uniformly, every channel with the same weight, and one cluster for each
    concept.
    """
    layers = list(layers or [PIXELS, *find_layers(model, data.size)])
    generator = torch.Generator(model.device).manual_seed(seed)
    rows = sample_rows(data.labels, FITTED, seed)
    sample = data.take(rows)
    with fast_passes(model, data.size):
        surveying = stage(progress, 0, 0.8)
        descriptors, sensitivities = _survey(model, sample, layers, authors, generator, surveying)
        if authors:
            centroids = kmeans(descriptors.points, count or 10, generator)
            concepts = torch.arange(1, len(centroids) + 1, device=model.device)
            return Fit(descriptors.nearest(centroids, concepts), rows, sensitivities)
        marks = find_marks(model, sample, descriptors, generator, most=count and count // 2)
        few, taken = sample.sample(PICTURES, seed), marks.segmenter.count if marks else 0
        covered = np.zeros((len(few), *data.size), np.uint8)
        if marks:
            for part, batch in batches(few, model.device):
                covered[part] = marks.segmenter.segment(model, batch.pictures)[:, 0].cpu().numpy()
        regions = find_regions(
            *(model, few.with_masks(covered), Sight.of(layers, general), generator),
            count=count and count - taken,
            first=taken + 1,
            progress=stage(progress, 0.8, 1),
        )
    if marks is None:
        return Fit(Segmenter.of_regions(regions), rows, sensitivities)
    return Fit(replace(marks.segmenter, regions=regions), rows, sensitivities, marks.small)


def _survey(
    model: Classifier,
    sample: Dataset,
    layers: list[str],
    authors: bool,
    generator: torch.Generator,
    progress: Progress,
) -> tuple[Descriptors, Tensor]:
    """Descriptors at points that are drawn from each picture, and the sensitivities."""
    each = min(_POINTS // len(sample), sample.size[0] * sample.size[1] // 8 + 1)
    parts, rarity = [], _rarity(sample, model.device)
    kept = torch.empty(len(sample), 1, *sample.size, dtype=torch.bfloat16, device=model.device)
    for rows, batch in batches(sample, model.device, progress):
        with tapped(model, layers, batch.pictures, lambda _, grid: grid.clone()) as maps:
            sensitivities, _ = sensitivity(model, batch.pictures)
        kept[rows[0] : rows[-1] + 1] = sensitivities
        odds = (
            torch.ones_like(sensitivities)
            if authors
            else _odds(sensitivities) + rarity[_bins(batch.pictures)].sum(1, keepdim=True)
        )
        parts.append(draw_points(maps, odds, each, generator))
    return Descriptors.standardise(layers, parts, balance=not authors), kept


def _odds(sensitivities: Tensor) -> Tensor:
    """As many points fall where the model is most sensitive as elsewhere, so small things surface."""
    peaks = functional.avg_pool2d(sensitivities, 3, 1, 1)
    peaks = (peaks / peaks.amax((2, 3), keepdim=True).clamp(min=1e-30)).pow(3)
    return 1 + peaks / peaks.mean((2, 3), keepdim=True).clamp(min=1e-30)


def _rarity(sample: Dataset, device: torch.device) -> Tensor:
    """Further odds by bin: a mark on a few pictures gets its points even if the model barely reacts."""
    counts = torch.zeros(_SHADES**3 + _SHADES, device=device)
    for _, batch in batches(sample, device):
        counts += _bins(batch.pictures)[:, :, ::2, ::2].flatten().bincount(minlength=len(counts))
    return (_RARE_COLOUR * counts.sum() / 2 / counts.clamp(min=1)).square().clamp(max=_RAREST)


def _bins(pictures: Tensor) -> Tensor:
    """`[B, 2, H, W]`: each pixel's bin by colour, and by how much it stands out as a thin bright stroke.

    White letters have a colour that is common, but nothing else is as thin and as bright.
    """
    red, green, blue = (pictures * (_SHADES - 1)).round().long().split(1, 1)
    grey, reach = pictures.mean(1, keepdim=True), edits.rim((pictures.shape[2], pictures.shape[3])) + 1
    opened = _largest(-_largest(-grey, reach), reach)
    strokes = ((grey - opened) * (_SHADES - 1)).round().long()
    return torch.cat([(red * _SHADES + green) * _SHADES + blue, _SHADES**3 + strokes], 1)


def _largest(grey: Tensor, reach: int) -> Tensor:
    """The largest value within `reach`. Pooling one channel would take several times as long."""
    for axis in (2, 3):
        length = grey.shape[axis] - 1
        for _ in range(reach):
            pairs = torch.maximum(grey.narrow(axis, 0, length), grey.narrow(axis, 1, length))
            grey = torch.cat([pairs, pairs.narrow(axis, -1, 1)], axis)
            grey.narrow(axis, 1, length).clamp_(min=pairs)
    return grey
