"""The repair of probes: every picture is moved to a level that is drawn without its label."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from conceptloop.conditions.condition import Condition
from conceptloop.conditions.probe import Probe
from conceptloop.conditions.probes import PROBES
from conceptloop.runtime.data import Dataset, batches, sample_rows

_SEEN = 96  # training pictures whose levels are drawn from, and as many again from the classes at the ends
_FEWEST_SEEN, _HELD = 24, 2**23  # large pictures are fewer, to keep to so many pixels


class Variation:
    """Varies the probes among `conditions`, with torch's global generator. Columns and groups need no edit.

    Call it before any shift or tilt, which would hide a margin's edge and a JPEG's grid from the probes.
    """

    def __init__(self, conditions: Sequence[Condition], train: Dataset, device: torch.device) -> None:
        flagged = {condition.probe: condition for condition in conditions if condition.probe}
        self._probes: list[Probe] = []
        if not flagged:
            return
        # One blurred class among twenty would be too rare in a plain sample to set the worst level.
        ends = np.flatnonzero(np.isin(train.labels, [(c.low, c.high) for c in flagged.values()]))
        count = min(_SEEN, max(_FEWEST_SEEN, _HELD // math.prod(train.size)))
        rows = np.append(sample_rows(train.labels, count), ends[sample_rows(train.labels[ends], count, 1)])
        parts = [batch.pictures for _, batch in batches(train.take(rows), device)]
        with seeded(0, device):
            for name in _in_order(flagged):
                # A probe meets pictures that those before it have changed, so it learns its levels from such.
                if self._probes:
                    parts = [self._probes[-1].even_out(part) for part in parts]
                condition = flagged[name]
                low, high = torch.tensor([condition.usual[condition.low], condition.usual[condition.high]])
                self._probes.append(PROBES[name].fitted(parts, (high - low).to(device)))

    @torch.no_grad()
    def __call__(self, pictures: Tensor) -> Tensor:
        for probe in self._probes:
            pictures = probe.even_out(pictures)
        for probe in reversed(self._probes):
            pictures = probe.spread(pictures)
        return pictures


def _in_order(flagged: Mapping[str, Condition]) -> list[str]:
    """Framing resamples grain and grids, so it comes last, unless tones must be read without the margin."""
    last = all(condition.one_way for name, condition in flagged.items() if name != "framing")
    return sorted(flagged, key=lambda name: (last and name == "framing", list(PROBES).index(name)))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's random numbers go on afterwards as if nothing had been drawn."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
