"""Drawn parts that stand on a dark or on a light bench."""

import numpy as np
import torch

from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset
from conceptloop.synthetic import DEFECTIVE, GOOD, draw_parts
from tests.support.projects import fit
from tests.support.user import tiny

SIZE = 32


def on_benches(count, *, odd=0, seed=0, scratched=False):
    """Good parts are on the light bench, and defects are not, but for the first `odd` parts."""
    parts = draw_parts(count, size=SIZE, seed=seed, marked=(0, 0))
    light = parts.labels == np.where(np.arange(count) < odd, DEFECTIVE, GOOD)
    bench = np.hypot(*(np.indices((SIZE, SIZE)) + 0.5 - SIZE / 2)) > 0.46 * SIZE
    backlit = np.where(bench[..., None], parts.pictures + 110.0, parts.pictures * 0.8).clip(max=255)
    pictures = np.where(light[:, None, None, None], backlit, parts.pictures).astype(np.uint8)
    if scratched:  # a tiny network cannot see the pinholes at this size
        pictures[parts.labels == DEFECTIVE, 8:24:2, 6:9] = 0
    return Dataset(pictures, parts.labels), light


def taught(data):
    torch.manual_seed(0)
    pictures = torch.from_numpy(data.pictures).permute(0, 3, 1, 2) / 255
    network = fit(tiny.build(), (pictures - 0.5) / 0.25, torch.from_numpy(data.labels), steps=40)
    return Classifier(network, mean=[0.5] * 3, std=[0.25] * 3)
