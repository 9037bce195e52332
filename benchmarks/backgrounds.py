"""Repairs of the surroundings, on untouched photos: `python -m benchmarks.backgrounds pets|scenes|xray`."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.cases import SEED, Taught
from benchmarks.natural import Pets, Xray
from benchmarks.results import print_table, remembered
from benchmarks.reviewed import Reviewed, repaired, splits_of
from benchmarks.things import Scene, off_subject
from benchmarks.things_scenes import SCENES
from conceptloop.check.verdict import judge
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.outlines import AROUND, NOT, exact
from conceptloop.concepts.subject import learn_subject
from conceptloop.ratings.guidance import Guidance
from conceptloop.repair.options import Options
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict, sample_rows

Judge = Callable[[Classifier], dict[str, float]]

_OUTLINED = 8
_PETS = ("rated", "outlined", "rated, DINOv2", "outlined, DINOv2", "reference masks")
_SCENES = ("exact masks", "outlined", "outlined, DINOv2")
_LUNGS = ((0.12, 0.45), (0.55, 0.88))  # loose boxes, across; both reach from 0.15 to 0.75 down


@cache
def _general(way: str) -> GeneralNetwork | None:
    return GeneralNetwork(download=True) if "DINOv2" in way else None


def _outside(case: Taught, way: str, outline: Callable[[int], np.ndarray]) -> np.ndarray:
    """The masks that "only this matters" gives, from a few training photos."""
    rows = case.train[sample_rows(case.data.labels[case.train], _OUTLINED, case.seed)].tolist()
    outlines = {row: outline(row) for row in rows}
    segmenter = learn_subject(case.teacher, case.data, outlines, general=_general(way), outside=True)
    return np.concatenate(list(segmenter.masks(case.teacher, case.data)))


def _repair(case: Taught, subject: np.ndarray, truth: Judge, way: str) -> dict[str, Any]:
    if way == "teacher":
        return truth(case.teacher)
    if way.startswith("rated"):
        review = Reviewed(case, _general(way))
        masks, guidance = review.masks, review.guidance(off_subject(review.masks, subject))
    else:
        learned = way.startswith("outlined")
        masks = (
            _outside(case, way, lambda row: exact(subject[row])) if learned else (~subject).astype(np.uint8)
        )
        guidance = Guidance({1: 0.0})
    student, assessed = repaired(case, splits_of(case, masks), guidance, Options(seed=case.seed))
    flagged = np.isin(masks, guidance.flagged)
    return truth(student) | {
        "of the background": float(flagged[~subject].mean()),
        "of the subject": float(flagged[subject].mean()),
        "verdict": judge(assessed.checked.evidence).verdict,
    }


def pets(seeds: list[int], ways: list[str]) -> None:
    def ceiling(case: Pets) -> dict[str, Any]:
        """From ImageNet's weights, with the reference masks: what is left is no fault of the teacher's."""
        splits, options = (
            splits_of(case, (~case.animal).astype(np.uint8)),
            Options(setting="new", seed=case.seed),
        )
        return case.accuracies(repaired(case, splits, Guidance({1: 0.0}), replace(options, epochs=8))[0])

    results: dict[str, list[dict[str, Any]]] = {}
    for case in map(Pets, seeds):
        for way in ["teacher", *(ways or [*_PETS, "ceiling"])]:
            measure = (
                partial(ceiling, case)
                if way == "ceiling"
                else partial(_repair, case, case.animal, case.accuracies, way)
            )
            results.setdefault(way, []).append(remembered(f"pets-{case.seed}-{way}", measure))
            print(case.seed, way, results[way][-1], flush=True)
    _report(results)


def scenes(seeds: list[int], ways: list[str]) -> None:
    """Composed photos, whose masks are exact."""
    results: dict[str, list[dict[str, Any]]] = {}
    for name in SCENES:
        for seed in seeds:
            case = Scene(name, seed)
            truth = partial(_worst_group, case)
            for way in ["teacher", *(ways or _SCENES)]:
                found = remembered(f"{name}-{seed}-{way}", partial(_repair, case, case.subject, truth, way))
                results.setdefault(f"{name}: {way}", []).append(found)
                print(name, seed, way, found, flush=True)
    _report(results)


def _worst_group(case: Scene, model: Classifier) -> dict[str, float]:
    accuracies = case.group_accuracies(model)
    return {"worst group": float(accuracies.min()), "mean": float(accuracies.mean())}


def xray(seeds: list[int], ways: list[str]) -> None:
    """After "only the lungs matter", a model should know little without them. The boxes are simulated."""

    def measure(case: Xray, way: str) -> dict[str, Any]:
        side = case.data.size[0]
        boxes = np.full(case.data.size, NOT, np.int8)
        for left, right in _LUNGS:
            boxes[int(0.15 * side) : int(0.75 * side), int(left * side) : int(right * side)] = AROUND
        masks = _outside(case, way, lambda _: boxes)
        student, assessed = repaired(
            case, splits_of(case, masks), Guidance({1: 0.0}), Options(seed=case.seed)
        )
        held = np.concatenate([case.val, case.test])
        pictures, labels = case.data.pictures[held], case.data.labels[held]
        found = {}
        for name, shown in (("AUC", pictures), ("AUC, lungs blanked", pictures * masks[held, ..., None])):
            for who, model in (("teacher", case.teacher), ("student", student)):
                found[f"{name}: {who}"] = roc_auc_score(
                    labels, np.diff(predict(model, Dataset(shown, labels)))[:, 0]
                )
        return found | {"verdict": judge(assessed.checked.evidence).verdict}

    _report(
        {
            way: [remembered(f"xray-{seed}-{way}", partial(measure, Xray(seed), way)) for seed in seeds]
            for way in ways or ["outlined"]
        }
    )


def _report(results: dict[str, list[dict[str, Any]]]) -> None:
    """Means over the seeds."""

    def cell(runs: list[dict[str, Any]], name: str) -> float | str:
        values = [run[name] for run in runs if name in run]
        return ", ".join(values) if all(isinstance(value, str) for value in values) else fmean(values)

    names = list(dict.fromkeys(name for runs in results.values() for name in runs[0]))
    print_table(["", *names], ([way, *(cell(runs, name) for name in names)] for way, runs in results.items()))


def main() -> None:
    parts = {part.__name__: part for part in (pets, scenes, xray)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[SEED, SEED + 1, SEED + 2])
    parser.add_argument("--ways", nargs="+", default=[], help="only these rows")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.seeds, arguments.ways)


if __name__ == "__main__":
    main()
