"""One model's side of the check: its outputs on the held-out pictures, untouched and edited."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from conceptloop.check.evidence import Answers
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, load


class Sitting:
    """`test` and `challenge` hold the photos as this model is fed them. Use it inside `fast_passes`."""

    def __init__(self, model: Classifier, test: Dataset, challenge: Dataset | None) -> None:
        self.model, self._test = model, test
        held = (batch for data in (test, challenge) if data for _, batch in batches(data, model.device))
        self.outputs = torch.cat([model.outputs(batch.pictures) for batch in held]).cpu()
        self.logits = model.logits_of(self.outputs)

    def on(self, edited: Tensor, untouched: Batch, rows: np.ndarray) -> Tensor:
        """The logits. A model of another size gets the edit's difference, laid on its own sharper picture."""
        if edited.shape[2:] != self._test.size:
            change = functional.interpolate(
                edited - untouched.pictures, self._test.size, mode="bilinear", antialias=True
            )
            edited = (load(self._test, rows, self.model.device).pictures + change).clamp(0, 1)
        return self.model(edited).cpu()


def answers(logits: Tensor) -> Answers:
    chances = logits.double().softmax(1)[:, 1].round(decimals=5).tolist() if logits.shape[1] == 2 else None
    return Answers(logits.argmax(1).tolist(), chances)
