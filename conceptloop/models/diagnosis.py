"""Finds out why a model does badly on its own images: the order of its classes, or its preprocessing."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from conceptloop.images.entries import some
from conceptloop.images.framing import Framing, Size
from conceptloop.models.networks import classifier_of
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, POOR, Advice, Fix, ModelSpec, Values
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, sample_rows
from conceptloop.runtime.device_errors import is_device_error

_GOOD = 0.9  # an accuracy that needs no explaining
_GAIN = 0.1  # what other settings must add before they are offered
_SIZES = (32, 64, 96, 128, 160, 224, 256, 299, 384)
_SEARCH_SECONDS = 8  # of computing: someone is waiting, and an untrained model fits no setting

Reframe = Callable[[Framing, np.ndarray], np.ndarray]  # the pictures of some rows, under another framing


@dataclass(frozen=True)
class Trial:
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
    typed: Collection[str] = (),
) -> Advice | None:
    """Accuracies here are means over the classes, so that a model which always says one is at chance.

    No fix changes a setting that is `typed`. If that would help, the advice only says so.
    """
    present = balanced(confusion(labels, predicted, len(classes)))
    if present >= _GOOD:
        return None
    chance = 1 / len(np.unique(labels))
    convincing = max(present + _GAIN, chance + max(0.2, 3 * math.sqrt(chance * (1 - chance) / len(labels))))
    others = list(_candidates(spec, photo_size, reframe(spec.framing, np.arange(len(labels)))))

    def best_without(kept: Collection[str], candidates: list[ModelSpec]) -> Fix:
        order = partial(ordered, classes=classes, free="classes" not in kept)
        best = order(spec, labels, predicted)
        if best.accuracy < _GOOD:
            other = _search(
                model, spec, candidates, labels, reframe, order, few=min(max(16, 4 * len(classes)), 48)
            )
            if other and other.accuracy >= best.accuracy + _GAIN:
                best = other
        return _fix(spec, classes, best)

    fix = best_without(typed, [other for other in others if not {*_changed(spec, other)} & {*typed}])
    if typed and fix.accuracy < _GOOD:
        wider = best_without((), others)
        given = [name for name in wider.changed if name in typed]
        if given and wider.accuracy >= max(convincing, fix.accuracy + _GAIN):
            kept = f"It would then be right on {wider.accuracy:.0%}, not {present:.0%}. What you gave as "
            kept += f"{' and '.join(f'--{name}' for name in given)} is kept until you change it yourself."
            return Advice(f"{_cause(wider)} {kept}", None)
    if fix.accuracy >= convincing:
        short = f" Even then it is right on only {fix.accuracy:.0%}." if fix.accuracy < POOR else ""
        return Advice(_cause(fix) + short, fix)
    if present >= POOR:
        return None
    how = (
        "does little better than guessing"
        if is_guessing(present, labels)
        else f"is right on only {present:.0%}"
    )
    return Advice(
        f"The model {how}, and no other class order or preprocessing that was tried does clearly better. "
        "Check its weights, architecture and preprocessing, and that these are the images it is for.",
        None,
    )


def is_guessing(accuracy: float, labels: np.ndarray) -> bool:
    chance = 1 / len(np.unique(labels))
    return accuracy < chance + 0.25 * (1 - chance)


def balanced(counts: np.ndarray) -> float:
    totals = counts.sum(1)
    return float((counts.diagonal()[totals > 0] / totals[totals > 0]).mean())


def ordered(
    spec: ModelSpec, labels: np.ndarray, predicted: np.ndarray, *, classes: Sequence[str], free: bool
) -> Trial:
    """The order that fits best: the present one or, if `free`, by number (1, 2, 10), without case, or any."""
    counts = confusion(labels, predicted, len(classes))
    places = range(len(classes))
    orders = [np.array(places)]
    if free and spec.target is None:
        padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold()) for name in classes]
        orders.append(np.array(sorted(places, key=padded.__getitem__)))
        if len(labels) >= 4 * len(classes):  # with fewer images, some order fits by luck
            shares = counts / counts.sum(1, keepdims=True).clip(1)
            orders.append(linear_sum_assignment(shares.T + 1e-6 * np.eye(len(classes)), maximize=True)[1])
    trials = (Trial(spec, order, balanced(counts[order])) for order in orders)
    return max(trials, key=lambda trial: trial.accuracy)


def _fix(spec: ModelSpec, classes: Sequence[str], trial: Trial) -> Fix:
    order = tuple(classes[label] for label in trial.order)
    return Fix(
        classes=order,
        framing=trial.spec.framing,
        mean=trial.spec.mean,
        std=trial.spec.std,
        accuracy=trial.accuracy,
        changed=("classes",) * (order != tuple(classes)) + _changed(spec, trial.spec),
    )


def _changed(spec: ModelSpec, other: ModelSpec) -> tuple[str, ...]:
    framing = (
        name
        for name in ("size", "resize", "window")
        if getattr(spec.framing, name) != getattr(other.framing, name)
    )
    return (*framing, *(name for name in ("mean", "std") if getattr(spec, name) != getattr(other, name)))


def _search(
    model: Classifier,
    spec: ModelSpec,
    candidates: list[ModelSpec],
    labels: np.ndarray,
    reframe: Reframe,
    order: Callable[[ModelSpec, np.ndarray, np.ndarray], Trial],
    *,
    few: int,
) -> Trial | None:
    """Screens each candidate on a `few` images, and tries one that beats the best so far on more."""

    def attempt(other: ModelSpec, count: int) -> Trial:
        rows = sample_rows(labels, count)
        fed = classifier_of(model.network, other).to(model.device)
        return order(
            other, labels[rows], predict(fed, Dataset(reframe(other.framing, rows), labels[rows])).argmax(1)
        )

    deadline = time.thread_time() + _SEARCH_SECONDS
    bar, best = attempt(spec, few).accuracy, None
    candidates = sorted(candidates, key=partial(_detour, spec, spec))
    while candidates and time.thread_time() < deadline:
        other = candidates.pop(0)
        try:
            screened = attempt(other, few).accuracy
        except (RuntimeError, AssertionError, ValueError) as error:  # the network takes no such size
            if is_device_error(error):
                raise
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


def _candidates(spec: ModelSpec, photo_size: Size, pictures: np.ndarray) -> Iterator[ModelSpec]:
    """The likeliest first: another normalisation, then another framing, then both."""
    norms = [norm for norm in _normalisations(len(spec.mean), pictures) if norm != (spec.mean, spec.std)]
    now = spec.framing
    # The smallest first, as they are the quickest to try.
    sizes = sorted(
        {(side, side) for side in _SIZES} | ({photo_size} if max(photo_size) <= max(_SIZES) else set())
    )
    framings = [
        *(replace(now, window=(0, top)) for top in (65535, 4095) if now.window),
        *(
            replace(now, resize=side, squash=False)
            for side in (None, max(now.size), round(max(now.size) * 256 / 224))
        ),
        *(replace(now, size=size, resize=None, squash=False) for size in sizes),
    ]
    framings = [framing for framing in dict.fromkeys(framings) if framing != now]
    yield from (replace(spec, mean=mean, std=std) for mean, std in norms)
    yield from (replace(spec, framing=framing) for framing in framings)
    yield from (
        replace(spec, framing=framing, mean=mean, std=std) for mean, std in norms for framing in framings
    )


def _normalisations(channels: int, pictures: np.ndarray) -> list[tuple[Values, Values]]:
    """ImageNet's, the plain ones, and the photos' own, with the spread of all pixels or within a picture."""
    imagenet = (IMAGENET_MEAN, IMAGENET_STD) if channels == 3 else ((0.449,), (0.226,))
    plain = [
        ((mean,) * channels, (std,) * channels) for mean, std in ((0.0, 1.0), (0.5, 0.5), (0.0, 1 / 255))
    ]
    moments = np.array([(picture.mean((0, 1)), picture.std((0, 1))) for picture in pictures[..., :channels]])
    means, spreads = moments.transpose(1, 0, 2) / 255
    mean, *stds = (
        tuple(values.round(4).tolist())
        for values in (means.mean(0), np.sqrt((spreads**2).mean(0) + means.var(0)), spreads.mean(0))
    )
    return [imagenet, *plain, *((mean, std) for std in stds if min(std) > 0)]


def _cause(fix: Fix) -> str:
    causes = []
    if "classes" in fix.changed:
        causes.append(f"its classes in another order ({some(list(fix.classes), 10)})")
    if {"mean", "std"} & {*fix.changed}:
        mean, std = (", ".join(f"{value:.3g}" for value in values) for values in (fix.mean, fix.std))
        causes.append(f"another normalisation (mean {mean}; std {std})")
    if "window" in fix.changed and fix.framing.window:
        causes.append(f"16-bit values divided by {fix.framing.window[1]:g}")
    if {"size", "resize"} & {*fix.changed}:
        causes.append(f"images {fix.framing}")
    return f"The model seems to have been trained with {' and '.join(causes)}."
