"""The masks of a review's concepts, in any of its photos."""

from collections.abc import Sequence

import numpy as np

from conceptloop.concepts.extraction import Extracted
from conceptloop.notebook.feeding import new_array
from conceptloop.notebook.photos import Photos
from conceptloop.progress import Progress
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset


class Masker:
    def __init__(self, teacher: Classifier, photos: Photos, sample: np.ndarray, found: Extracted) -> None:
        self._teacher, self._segmenter = teacher, found.segmenter
        self._sample = photos.data.take(sample).with_masks(found.masks)

    def sample_of(self, concept: int) -> Dataset:
        """The pictures that the concept's examples are rows of, with masks that hold it."""
        return self._sample

    def masked(self, photos: Photos, split: str, order: Sequence[int], progress: Progress) -> Dataset:
        data = photos.split(split)
        masks, start = new_array((len(data), *photos.data.size)), 0
        for part in self._segmenter.masks(self._teacher, data, progress) if len(data) else ():
            masks[start : start + len(part)] = part
            start += len(part)
        return data.with_masks(masks)
