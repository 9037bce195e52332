"""The masks of a review's concepts, in any of its photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image

from conceptloop.concepts.extraction import Extracted, describe
from conceptloop.concepts.findings import Finding
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.outlines import exact
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.subject import learn_subject
from conceptloop.errors import Refusal
from conceptloop.notebook.feeding import Size, new_array
from conceptloop.notebook.photos import Photos
from conceptloop.progress import Progress, stage
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, sample_rows

_POINTED = 256  # pictures that a pointed concept is measured on


@dataclass(frozen=True)
class _Source:
    """The extraction, or one pointing."""

    segmenter: Segmenter
    concepts: dict[int, int]  # by the id that the segmenter gives each
    sample: Dataset  # which the concepts' examples are rows of, with masks in their own ids
    brought: Mapping[int, np.ndarray] = field(default_factory=dict)  # by row of the user's training set


class Masker:
    def __init__(
        self,
        teacher: Classifier,
        photos: Photos,
        rows: np.ndarray,
        found: Extracted,
        general: GeneralNetwork | None,
    ) -> None:
        """`rows` are those that the concepts were found in."""
        self._teacher, self._photos, self._rows, self._general = teacher, photos, rows, general
        self._top = max(finding.relevance for finding in found.findings.values())
        sample = photos.data.take(rows).with_masks(found.masks)
        self._sources = [_Source(found.segmenter, {concept: concept for concept in found.findings}, sample)]

    def point(self, concept: int, masks: Mapping[int, Any], *, outside: bool, progress: Progress) -> Finding:
        """The masks are used as they are. Those of the other photos are learned, never from held-out ones."""
        data, training = self._photos.data, set(self._photos.train_rows.tolist())
        if unknown := [row for row in masks if row not in range(len(data))]:
            raise Refusal(f"train has no rows {unknown[:5]}. Give the masks by the rows of their photos.")
        regions = {int(row): _region(mask, data.size) for row, mask in masks.items()}
        outlines = {row: exact(region) for row, region in regions.items() if row in training}
        if regions and not outlines:
            raise Refusal("All of these photos are held out for the check. Outline a few others too.")
        segmenter = learn_subject(self._teacher, data, outlines, general=self._general, outside=outside)
        brought = {row: (region != outside).astype(np.uint8) for row, region in regions.items()}
        rows = self._rows[sample_rows(data.labels[self._rows], _POINTED)]
        found = self._labels(segmenter, brought, data.take(rows), rows, stage(progress, 0, 0.4))
        sample = data.take(rows).with_masks(found * np.uint8(concept))
        described = describe(
            self._teacher, sample, [concept], top_relevance=self._top, progress=stage(progress, 0.4, 1)
        )
        self._sources.append(_Source(segmenter, {1: concept}, sample, brought))
        return described[concept]

    def sample_of(self, concept: int) -> Dataset:
        return next(source.sample for source in self._sources if concept in source.concepts.values())

    def masked(self, photos: Photos, split: str, order: Sequence[int], progress: Progress) -> Dataset:
        """Where concepts overlap, the later in `order` gets the pixel."""
        data, rows = photos.split(split), photos.rows(split)
        places, concepts = new_array((len(data), *photos.data.size)), np.array([0, *order], np.uint8)
        for done, source in enumerate(self._sources):
            table = np.zeros(256, np.uint8)
            table[list(source.concepts)] = [order.index(concept) + 1 for concept in source.concepts.values()]
            part = stage(progress, done / len(self._sources), (done + 1) / len(self._sources))
            labels = self._labels(source.segmenter, source.brought, data, rows, part)
            for place, found in zip(places, labels, strict=True):
                np.maximum(place, table[found], out=place)
        for place in places:
            place[:] = concepts[place]
        return data.with_masks(places)

    def _labels(
        self,
        segmenter: Segmenter,
        brought: Mapping[int, np.ndarray],
        data: Dataset,
        rows: np.ndarray,
        progress: Progress,
    ) -> np.ndarray:
        labels, start = new_array((len(data), *self._photos.data.size)), 0
        for part in segmenter.masks(self._teacher, data, progress) if len(data) else ():
            labels[start : start + len(part)] = part
            start += len(part)
        for place, row in enumerate(rows.tolist()):
            labels[place] = brought.get(row, labels[place])
        return labels


def _region(mask: Any, size: Size) -> np.ndarray:
    region = np.asarray(mask.cpu() if isinstance(mask, torch.Tensor) else mask).squeeze() != 0
    if region.ndim != 2:
        raise Refusal(f"A mask must have a height and a width only, not the shape {region.shape}.")
    return (
        np.asarray(Image.fromarray(region.astype(np.float32)).resize(size[::-1], Image.Resampling.BILINEAR))
        >= 0.5
    )
