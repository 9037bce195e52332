"""The networks that a checkpoint could stand for, and which of them the photos leave.

A file does not say which of its sets of weights was meant, which of two architectures with the same shapes it
is for, or what stands between the layers of a head.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.images.entries import some
from conceptloop.images.framing import Size
from conceptloop.models import catalog
from conceptloop.models.diagnosis import is_guessing, ordered
from conceptloop.models.fitting import shapes_of
from conceptloop.models.networks import Built, classifier_of, load_network, spoken
from conceptloop.models.spec import Activation, ModelSpec, Open, Option, Tie, is_factory
from conceptloop.models.suggestion import twins
from conceptloop.models.weights import Checkpoint, spellings
from conceptloop.runtime.data import Dataset, predict

_AT_HOME = 0.1  # a strain under which a network's batch norms were evidently fitted on such photos
_NOISE = 0.005  # of a strain
_QUESTIONS: dict[Open, str] = {
    "arch": "The weights fit several architectures, which compute different things.",
    "weights_key": "The checkpoint holds several sets of weights.",
    "activation": "The file cannot say which activation stands between the layers of the model's head.",
}
_NOUNS: dict[Open, str] = {
    "arch": "architecture",
    "weights_key": "set of weights",
    "activation": "head's activation",
}


@dataclass(frozen=True)
class _Trial:
    value: str
    logits: np.ndarray
    right: np.ndarray  # for each photo, under the order of the classes that suits it best
    accuracy: float
    strain: float


class Candidates:
    """`built` is the likeliest network so far. What the user or the file has said is not open."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        arch: str | None,
        activation: Activation | None,
        weights_key: str | None,
        size: Size | None,
        outputs: int,
    ) -> None:
        if weights_key and weights_key not in checkpoint.sets and len(checkpoint.sets) > 1:
            raise Refusal(
                f"The checkpoint has no weights “{weights_key}”, only {some(list(checkpoint.sets))}."
            )
        stated, activation = checkpoint.stated, activation or checkpoint.stated.activation
        keys = [weights_key] if weights_key in checkpoint.sets else list(checkpoint.sets)
        self._sets = checkpoint.sets
        self._load = partial(load_network, size=size, classes=outputs, config=stated.config)
        self.built, named = self._first(arch, stated.arch, keys[0], activation)
        self._load = partial(self._load, size=self.built.size)
        found = self.built.fit
        archs = catalog.variants(self.built.arch)
        if found and not named:
            archs += twins(found, shapes_of([*spellings(self._sets[keys[0]])][-1]), self.built.size)
        activations = found.head[1].activations if found and found.head and not activation else []
        self._open: dict[Open, Sequence[Any]] = {
            "arch": archs,
            "weights_key": keys,
            "activation": activations,
        }
        self._chosen: dict[Open, Any] = {
            "arch": self.built.arch,
            "weights_key": keys[0],
            "activation": self.built.activation,
        }
        self._guessed = not named and not stated.config
        self._notes: list[str] = []
        if arch and stated.config and arch != self.built.arch and not is_factory(arch):
            raise Refusal(
                f"The model's config says that it is a {self.built.arch}, not {arch}. Leave out --arch."
            )

    @property
    def settled(self) -> bool:
        return all(len(values) < 2 for values in self._open.values())

    @property
    def notes(self) -> list[str]:
        fits = [f"The weights fit {spoken(self.built.arch)}."] * self._guessed
        return [*fits, *self._notes, *self.built.notes]

    def narrow(
        self, spec: ModelSpec, data: Dataset, classes: Sequence[str], device: torch.device
    ) -> tuple[Tie, ...]:
        """Settles one choice after the other, and returns those that the photos leave open."""

        def judge(value: str, module: nn.Module, run: Callable[[], np.ndarray]) -> _Trial:
            with _strains(module, len(data)) as strain:
                logits = run()
            best = ordered(spec, data.labels, logits.argmax(1), classes=classes, free=True)
            return _Trial(value, logits, best.order[logits.argmax(1)] == data.labels, best.accuracy, strain())

        def whole(setting: Open, value: str) -> _Trial:
            model = classifier_of(self._build({setting: value}).network, spec).to(device)
            return judge(value, model, lambda: predict(model, data))

        ties, self._notes = [], []
        for setting, values in self._open.items():
            if len(values) < 2:
                continue
            if setting == "activation":
                trials = [judge(*head) for head in self._heads(spec, data, device)]
            else:
                trials = [whole(setting, value) for value in values]
            left = _unbeaten(trials, same_weights=setting != "weights_key")
            self._chosen[setting] = left[0].value
            self.built = self._build({})
            # A model that only guesses says nothing against the plain meaning of the name that it was given.
            guessing = is_guessing(max(trial.accuracy for trial in left), data.labels)
            if len(left) > 1 and not (guessing and setting == "arch" and not self._guessed):
                options = tuple(Option(trial.value, trial.accuracy) for trial in left)
                ties.append(Tie(setting, _QUESTIONS[setting], options))
            elif len(left) == 1 and any(not _same(trial, left[0]) for trial in trials):
                self._notes.append(f"Tried on the photos, the {_NOUNS[setting]} is “{left[0].value}”.")
        return tuple(ties)

    def _first(
        self, typed: str | None, stated: str | None, key: str, activation: Activation | None
    ) -> tuple[Built, bool]:
        """The network, and whether it was named. A name in a file counts only if the weights fit it."""
        if stated and not typed:
            try:
                return self._load(stated, self._sets[key], activation=activation), True
            except Refusal:
                if is_factory(stated):
                    raise
        return self._load(typed, self._sets[key], activation=activation), bool(typed)

    def _build(self, changes: dict[Open, Any]) -> Built:
        chosen = self._chosen | changes
        return self._load(chosen["arch"], self._sets[chosen["weights_key"]], activation=chosen["activation"])

    def _heads(
        self, spec: ModelSpec, data: Dataset, device: torch.device
    ) -> Iterator[tuple[str, nn.Module, Callable[[], np.ndarray]]]:
        """Each head on the features of one pass through the rest of the network."""
        assert self.built.fit and self.built.fit.head
        model = classifier_of(self.built.network, spec).to(device)
        present, seen = self.built.network.get_submodule(self.built.fit.head_path), []
        with present.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())):
            predict(model, data)
        features = torch.cat(seen)[-len(data) :]  # `predict` begins with passes of its own
        for activation in self._open["activation"]:
            head = self.built.fit.head[1].build(activation).to(device).eval().requires_grad_(False)
            head.load_state_dict(present.state_dict())
            yield activation, head, partial(lambda head: model.logits_of(head(features)).cpu().numpy(), head)


def _unbeaten(trials: list[_Trial], *, same_weights: bool) -> list[_Trial]:
    """Without those that are clearly less often right, clearly more strained, or like an earlier one."""
    best = max(trials, key=lambda trial: trial.right.sum())
    left: list[_Trial] = []
    for trial in trials:
        wins, losses = (best.right & ~trial.right).sum(), (trial.right & ~best.right).sum()
        if wins - losses <= 2 * math.sqrt(wins + losses) and not any(_same(trial, other) for other in left):
            left.append(trial)
    least = min(trial.strain for trial in left)
    if same_weights and least < _AT_HOME:
        return [trial for trial in left if trial.strain <= 2 * least + _NOISE]
    return left


def _same(one: _Trial, other: _Trial) -> bool:
    return np.allclose(one.logits, other.logits, atol=1e-4)


@contextmanager
def _strains(module: nn.Module, count: int) -> Iterator[Callable[[], float]]:
    """How far batch norms' inputs lie from their stored statistics, over the last `count` pictures.

    They were stored in training, so they record the true network, also where every candidate is always right.
    """
    seen: dict[Any, list[Tensor]] = {}

    def note(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].reshape(*inputs[0].shape[:2], -1).float()
        seen.setdefault(norm, []).append(torch.stack([values.mean(2), values.square().mean(2)], 1))

    def strain() -> float:
        each = []
        for norm, parts in seen.items():
            mean, square = torch.cat(parts)[-count:].mean(0)
            stored = norm.running_var + norm.eps
            spread = ((square - mean**2).clamp(min=0) + norm.eps).sqrt() - stored.sqrt()
            each.append((((mean - norm.running_mean) ** 2 + spread**2) / stored).median().item())
        return float(np.mean(each)) if each else math.inf

    with ExitStack() as hooks:
        for norm in module.modules():
            if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and norm.running_var is not None:
                hooks.enter_context(norm.register_forward_pre_hook(note))
        yield strain
