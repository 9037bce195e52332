"""What a training run shows its model, what it penalises, and how it scores an epoch."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.artefacts import Plan
from conceptloop.reliance.importance import CONCEPT_IDS, importance
from conceptloop.repair.augment import augment
from conceptloop.repair.swap import Swap
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, load

_VALIDATION = 256  # pictures
_WATCHED = 64  # pictures on which importance is followed, for ratings in between


class Score(NamedTuple):
    accuracy: float  # of the worst group
    merit: float  # what checkpoints are chosen on


class TrainingTask:
    """It validates on the `plan`'s edits and, if it `swaps`, trains on them.

    With a `strength` it adds the CoRe term to `every` n-th step, n times as heavily. A `gentle` task
    leaves every other picture as it is.
    """

    def __init__(
        self,
        model: Classifier,
        data: Dataset,
        val: Dataset,
        *,
        flips: bool,
        plan: Plan | None = None,
        swaps: bool = False,
        gentle: bool = False,
        guidance: Guidance | None = None,
        strength: float = 0.0,
        every: int = 1,
        keeps_best: bool = True,
    ) -> None:
        self.model, self.data, self.keeps_best = model, data, keeps_best
        self._test_swap = Swap(plan or Plan([], []), data, model.device)
        self._swap = self._test_swap if swaps else Swap(Plan([], []), data, model.device)
        self.weights = torch.zeros(CONCEPT_IDS, device=model.device)  # λ w_c by concept id
        self._val = (val if len(val) else data).sample(_VALIDATION)
        self._flips, self._gentle, self._guidance = flips, gentle, guidance or Guidance({})
        self._strength, self._every = strength, every

    def begin_epoch(self) -> None:
        """A flagged concept is always penalised, and another only while its importance exceeds its rating."""
        ratings, flagged = self._guidance.ratings, self._guidance.flagged
        between = {
            concept: rating for concept, rating in ratings.items() if concept not in flagged and rating < 1
        }
        now = importance(self.model, self.data.sample(_WATCHED)) if between and self._strength else {}
        excess = [concept for concept, rating in between.items() if now.get(concept, 0.0) > rating]
        self.weights.zero_()[flagged + excess] = self._strength * self._every
        self._active = bool(self._strength and flagged + excess)
        self.model.train()

    def penalises(self, step: int) -> bool:
        return self._active and step % self._every == 0

    def with_donors(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([rows, self._swap.draw_donors(len(rows), rng)])

    def prepare(self, drawn: Batch) -> Batch:
        """From the pictures of `with_donors` to what the model trains on."""
        count = len(drawn.labels) // (1 + len(self._swap.plan.artefacts))
        own = drawn.part(slice(count))
        batch = self._swap(own, drawn.part(slice(count, None)), pasted=count // 2)
        if self._gentle:
            batch.pictures[1::2], batch.masks[1::2] = own.pictures[1::2], own.masks[1::2]
        return augment(batch, flips=self._flips)

    def _counterfactuals(self) -> Iterator[tuple[int, Batch]]:
        """The validation pictures with the flagged concepts swapped out (0) and in (1), or untouched (2)."""
        rng, device = np.random.default_rng(0), self.model.device
        for rows, batch in batches(self._val, device):
            if self._gentle or not self._test_swap.plan.artefacts:
                yield 2, batch
            for added in (0, 1) if self._test_swap.plan.artefacts else ():
                donors = load(self.data, self._test_swap.draw_donors(len(rows), rng), device)
                yield added, self._test_swap(batch, donors, pasted=added * len(rows))

    def validate(self) -> Score:
        self.model.eval()
        return score(*self.on_counterfactuals(self.model))

    def on_counterfactuals(self, network: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """What `network` makes of the validation pictures, with their labels and groups."""
        with torch.no_grad():
            seen = [
                (network(b.pictures), b.labels, 3 * b.labels + side) for side, b in self._counterfactuals()
            ]
        outputs, labels, groups = (torch.cat(column) for column in zip(*seen, strict=True))
        return outputs, labels, groups


def score(logits: Tensor, labels: Tensor, groups: Tensor) -> Score:
    """Accuracy by group. The chance given to the right class breaks the ties that a small split makes."""
    chance = logits.softmax(1).gather(1, labels[:, None])[:, 0]
    soft = (logits.argmax(1) == labels) + 0.1 * chance
    members = (groups == groups.unique()[:, None]).float()
    members /= members.sum(1, keepdim=True)
    accuracy, merit = members @ (logits.argmax(1) == labels).float(), members @ soft
    return Score(float(accuracy.min()), float(merit.min() + merit.mean()))
