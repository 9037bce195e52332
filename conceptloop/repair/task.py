"""What a training run shows its model, what it penalises, and how it scores an epoch."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from conceptloop.conditions.varying import Variation
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.importance import CONCEPT_IDS, importance
from conceptloop.repair.augment import augment
from conceptloop.repair.drawing import draw_rows, group_cells, training_cells
from conceptloop.repair.swap import Swap
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, load
from conceptloop.thresholds import THRESHOLDS

_VALIDATION = 256  # pictures
_WATCHED = 64  # pictures on which importance is followed, for ratings in between
_EDITED = 2  # the groups of a class's edited pictures come first: with the marks swapped out, and in


class Score(NamedTuple):
    accuracy: float  # of the worst group
    merit: float  # what checkpoints are chosen on


class TrainingTask:
    """It validates on untouched pictures and on the `plan`'s edits and, if it `swaps`, trains on the edits.

    With a `strength` it adds the CoRe term to `every` n-th step, n times as heavily. The other outputs of a
    network with several are held to those of `holding`.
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
        guidance: Guidance | None = None,
        strength: float = 0.0,
        every: int = 1,
        keeps_best: bool = True,
        holding: Classifier | None = None,
    ) -> None:
        self.model, self.data, self.keeps_best, self.holding = model, data, keeps_best, holding
        self.averages = swaps  # only the default repair: a teacher and CoRe alone train as published
        self.weights = torch.zeros(CONCEPT_IDS, device=model.device)  # λ w_c by concept id
        self._val = (val if len(val) else data).sample(_VALIDATION)
        self._flips, self._guidance, self._strength, self._every = (
            flips,
            guidance or Guidance({}),
            strength,
            every,
        )
        self._swap = Swap(plan, data, model.device) if plan and plan.edits else None
        self._variation = Variation(plan.probes if plan else [], data, model.device)
        self._training_swap = self._swap if swaps else None
        self._cells = training_cells(plan, data) if plan and swaps else np.zeros(len(data), int)
        self._val_cells = group_cells(plan, self._val) if plan else np.zeros(len(self._val), int)
        # The term cost accuracy on exchanged surroundings, whose masks no longer show them anyway.
        self._spared = plan.surroundings if plan and swaps else []

    def begin_epoch(self) -> None:
        """A flagged concept is always penalised, and another only while its importance exceeds its rating."""
        ratings, flagged = self._guidance.region_ratings, self._guidance.flagged
        between = {
            concept: rating for concept, rating in ratings.items() if concept not in flagged and rating < 1
        }
        now = importance(self.model, self.data.sample(_WATCHED)) if between and self._strength else {}
        penalised = [concept for concept in flagged if concept in ratings and concept not in self._spared]
        penalised += [concept for concept, rating in between.items() if now.get(concept, 0.0) > rating]
        self.weights.zero_()[penalised] = self._strength * self._every
        self._active = bool(self._strength and penalised)
        self.model.train()

    def penalises(self, step: int) -> bool:
        return self._active and step % self._every == 0

    def draw(self, steps: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """For each step, the rows of its pictures and then of their donors."""
        for rows in draw_rows(self.data.labels, self._cells, steps * size, rng).reshape(steps, size):
            yield (
                np.concatenate([rows, self._training_swap.draw_donors(size, rng)])
                if self._training_swap
                else rows
            )

    def prepare(self, batch: Batch) -> Batch:
        """From the pictures of one `draw` to what the model trains on."""
        if swap := self._training_swap:
            count = len(batch.labels) // (1 + swap.kinds)
            batch = self._edit(swap, batch.part(slice(count)), batch.part(slice(count, None)), count // 2)
        return augment(batch, flips=self._flips)

    def validate(self, model: Classifier | None = None) -> Score:
        return score(*self.on_validation((model or self.model).eval()))

    def on_validation(self, network: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """What `network` makes of the validation pictures, with their labels and their groups in a class."""
        device = self.model.device
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)  # every model meets the same edits
            seen = [(network(batch.pictures), batch.labels, groups) for groups, batch in self._validation()]
        outputs, labels, groups = (torch.cat(column) for column in zip(*seen, strict=True))
        return outputs, labels, groups

    def _validation(self) -> Iterator[tuple[Tensor, Batch]]:
        rng, device = np.random.default_rng(0), self.model.device
        for rows, batch in batches(self._val, device):
            yield torch.from_numpy(self._val_cells[rows] + _EDITED).to(device), batch
            for added in range(_EDITED) if self._swap else ():
                assert self._swap
                drawn = self._swap.draw_donors(len(rows), rng)
                donors = load(self.data, drawn, device) if len(drawn) else batch
                yield (
                    torch.full_like(batch.labels, added),
                    self._edit(self._swap, batch, donors, added * len(rows)),
                )

    def _edit(self, swap: Swap, batch: Batch, donors: Batch, pasted: int) -> Batch:
        batch = swap(batch, donors, pasted=pasted)
        return batch._replace(pictures=self._variation(batch.pictures))


def score(logits: Tensor, labels: Tensor, groups: Tensor) -> Score:
    """Real photos outrank edits: their worst group counts twice, beside the worst edited group and the mean.

    The chance given to the right class breaks the ties that a small split makes. A small group is drawn
    towards the mean, or its one or two photos would choose the epoch.
    """
    right = (logits.argmax(1) == labels).float()
    soft = right + 0.1 * logits.softmax(1).gather(1, labels[:, None])[:, 0]
    kinds, of_picture = torch.stack([groups, labels], 1).unique(dim=0, return_inverse=True)
    members = (of_picture == torch.arange(len(kinds), device=labels.device)[:, None]).float()
    sizes = members.sum(1)
    lacking = (THRESHOLDS.cell - sizes).clamp(min=0)
    merits, untouched = (members @ soft + lacking * soft.mean()) / (sizes + lacking), kinds[:, 0] >= _EDITED
    edited = merits[untouched if untouched.all() else ~untouched]
    merit = (2 * merits[untouched].min() + edited.min() + merits.mean()) / 2
    return Score(float((members @ right / sizes).min()), float(merit))
