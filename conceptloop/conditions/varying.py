"""The repair of probes: every picture is moved to a level that is drawn without its label."""

from collections.abc import Sequence

import torch
from torch import Tensor

from conceptloop.conditions.condition import Condition
from conceptloop.conditions.probes import PROBES
from conceptloop.runtime.data import Dataset, batches

_SEEN = 256  # training pictures whose levels are drawn from


class Variation:
    """Varies the probes among `conditions`, with torch's global generator. Columns and groups need no edit.

    Call it before any shift or tilt, which would hide a margin's edge and a JPEG's grid from the probes.
    """

    def __init__(self, conditions: Sequence[Condition], train: Dataset, device: torch.device) -> None:
        flagged = {condition.probe for condition in conditions}
        probes = [probe for name, probe in PROBES.items() if name in flagged]
        self._steps = []
        if not probes:
            return
        parts = [batch.pictures for _, batch in batches(train.sample(_SEEN), device)]
        # A probe meets pictures that those before it have changed, so it must learn its levels from such.
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            for probe in probes:
                seen = torch.cat([probe.measure(part) for part in parts])
                self._steps.append((probe, seen))
                if probe is not probes[-1]:
                    parts = [probe.even_out(part, seen) for part in parts]

    @torch.no_grad()
    def __call__(self, pictures: Tensor) -> Tensor:
        for probe, seen in self._steps:
            pictures = probe.even_out(pictures, seen)
        for probe, seen in reversed(self._steps):
            pictures = probe.vary(pictures, seen)
        return pictures
