"""Finds out why a model does badly on its own images: the order of its classes, or its preprocessing."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from conceptloop.images.entries import some
from conceptloop.images.framing import Framing, Size
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, Advice, Fix, ModelSpec, Values
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, sample_rows

_GOOD = 0.9  # an accuracy that needs no explaining
_GAIN = 0.1  # what other settings must add before they are offered
_SIZES = (32, 64, 96, 128, 160, 224, 256, 299, 384)
_SEARCH_SECONDS = 8  # of computing: someone is waiting, and an untrained model fits no setting

Reframe = Callable[[Framing, np.ndarray], np.ndarray]  # the pictures of some rows, under another framing


@dataclass(frozen=True)
class _Trial:
    spec: ModelSpec
    order: np.ndarray  # for each output, the class that it stands for
    accuracy: float


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def diagnose(
    model: Classifier,
    spec: ModelSpec,
    classes: Sequence[str],
    labels: np.ndarray,
    predicted: np.ndarray,
    *,
    reframe: Reframe,
    photo_size: Size,
) -> Advice | None:
    """Accuracies here are means over the classes, so that a model which always says one is at chance."""
    present = _balanced(confusion(labels, predicted, len(classes)))
    if present >= _GOOD:
        return None
    chance = 1 / len(np.unique(labels))
    convincing = max(present + _GAIN, chance + max(0.2, 3 * math.sqrt(chance * (1 - chance) / len(labels))))
    best = _ordered(spec, classes, labels, predicted)
    if best.accuracy < _GOOD:
        other = _search(model, spec, classes, labels, reframe, photo_size)
        if other and other.accuracy >= best.accuracy + _GAIN:
            best = other
    if best.accuracy >= convincing:
        order = tuple(classes[label] for label in best.order)
        fix = Fix(
            classes=order,
            framing=best.spec.framing,
            mean=best.spec.mean,
            std=best.spec.std,
            accuracy=best.accuracy,
        )
        return Advice(_cause(spec, classes, fix), fix)
    if present < chance + 0.25 * (1 - chance):
        return Advice(
            "The model does little better than guessing, also with the other class orders and preprocessing "
            "that were tried. Check that these are its trained weights, and the images that it is for.",
            None,
        )
    return None


def _balanced(counts: np.ndarray) -> float:
    totals = counts.sum(1)
    return float((counts.diagonal()[totals > 0] / totals[totals > 0]).mean())


def _ordered(spec: ModelSpec, classes: Sequence[str], labels: np.ndarray, predicted: np.ndarray) -> _Trial:
    """The order that fits best: the present one, by number (1, 2, 10), without letter case, or any."""
    counts = confusion(labels, predicted, len(classes))
    places = range(len(classes))
    orders = [
        np.array(places),
        np.array(
            sorted(places, key=lambda at: re.sub(r"\d+", lambda n: n[0].zfill(20), classes[at].casefold()))
        ),
    ]
    if len(labels) >= 4 * len(classes):  # with fewer images, some order fits by luck
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        orders.append(linear_sum_assignment(shares.T + 1e-6 * np.eye(len(classes)), maximize=True)[1])
    trials = (_Trial(spec, order, _balanced(counts[order])) for order in orders)
    return max(trials, key=lambda trial: trial.accuracy)


def _search(
    model: Classifier,
    spec: ModelSpec,
    classes: Sequence[str],
    labels: np.ndarray,
    reframe: Reframe,
    photo_size: Size,
) -> _Trial | None:
    """Screens each candidate on a few images, and tries one that beats the best so far on more."""

    def attempt(other: ModelSpec, count: int) -> _Trial:
        rows = sample_rows(labels, count)
        fed = Classifier(model.network, mean=other.mean, std=other.std).to(model.device)
        logits = predict(fed, Dataset(reframe(other.framing, rows), labels[rows]))
        return _ordered(other, classes, labels[rows], logits.argmax(1))

    few = min(max(16, 4 * len(classes)), 48)
    deadline = time.thread_time() + _SEARCH_SECONDS
    bar, best = attempt(spec, few).accuracy, None
    candidates = sorted(_candidates(spec, photo_size), key=partial(_detour, spec, spec))
    while candidates and time.thread_time() < deadline:
        other = candidates.pop(0)
        try:
            screened = attempt(other, few).accuracy
        except (RuntimeError, AssertionError, ValueError):  # the network takes no such size
            continue
        if screened < min(bar + _GAIN / 4, 1):
            continue
        if (trial := attempt(other, 4 * few)).accuracy > (best.accuracy if best else 0):
            best, bar = trial, screened
            if best.accuracy >= 0.97:
                break
            # It may be half of the answer, so its relatives come next, after the simpler explanations.
            candidates.sort(key=partial(_detour, spec, other))
    return best


def _detour(present: ModelSpec, best: ModelSpec, candidate: ModelSpec) -> tuple[bool, int]:
    """Whether a candidate is slow to try, and the changes that part it from the present and the best."""
    changes = sum(
        (spec.framing != candidate.framing) + ((spec.mean, spec.std) != (candidate.mean, candidate.std))
        for spec in (present, best)
    )
    return max(candidate.size) > max(224, *present.size), changes


def _candidates(spec: ModelSpec, photo_size: Size) -> Iterator[ModelSpec]:
    """The likeliest first: another normalisation, then another framing, then both."""
    norms = [
        (mean, std) for mean, std in _normalisations(len(spec.mean)) if (mean, std) != (spec.mean, spec.std)
    ]
    now = spec.framing
    # The smallest first, as they are the quickest to try.
    sizes = sorted(
        {(side, side) for side in _SIZES} | ({photo_size} if max(photo_size) <= max(_SIZES) else set())
    )
    framings = [
        *(replace(now, window=(0, top)) for top in (65535, 4095) if now.window),
        *(replace(now, resize=side) for side in (None, max(now.size), round(max(now.size) * 256 / 224))),
        *(replace(now, size=size, resize=None) for size in sizes),
    ]
    framings = [framing for framing in dict.fromkeys(framings) if framing != now]
    yield from (replace(spec, mean=mean, std=std) for mean, std in norms)
    yield from (replace(spec, framing=framing) for framing in framings)
    yield from (
        replace(spec, framing=framing, mean=mean, std=std) for mean, std in norms for framing in framings
    )


def _normalisations(channels: int) -> list[tuple[Values, Values]]:
    imagenet = (IMAGENET_MEAN, IMAGENET_STD) if channels == 3 else ((0.449,), (0.226,))
    plain = [
        ((mean,) * channels, (std,) * channels) for mean, std in ((0.0, 1.0), (0.5, 0.5), (0.0, 1 / 255))
    ]
    return [imagenet, *plain]


def _cause(spec: ModelSpec, classes: Sequence[str], fix: Fix) -> str:
    causes = []
    if list(fix.classes) != list(classes):
        causes.append(f"its classes in another order ({some(list(fix.classes), 10)})")
    if (fix.mean, fix.std) != (spec.mean, spec.std):
        mean, std = (", ".join(f"{value:.3g}" for value in values) for values in (fix.mean, fix.std))
        causes.append(f"another normalisation (mean {mean}; std {std})")
    if fix.framing.window != spec.framing.window and fix.framing.window:
        causes.append(f"16-bit values divided by {fix.framing.window[1]:g}")
    elif fix.framing != spec.framing:
        causes.append(f"images {fix.framing}")
    return f"The model seems to have been trained with {' and '.join(causes)}."
