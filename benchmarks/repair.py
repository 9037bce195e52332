"""Concepts, repairs and verdicts against planted truth: `python -m benchmarks.repair [--quick | --alone]`."""

import argparse
import multiprocessing
from collections.abc import Callable
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks import rivals
from benchmarks.cases import SEED, SHORTCUTS, Case
from benchmarks.results import print_table, remembered
from benchmarks.reviewed import Reviewed, repaired
from conceptloop.check.verdict import judge
from conceptloop.concepts.refine import point
from conceptloop.loop import Assessment, assess
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.ias import ias
from conceptloop.reliance.census import Census
from conceptloop.reliance.importance import importance
from conceptloop.repair.options import Options
from conceptloop.runtime.classifier import Classifier

_COMPARED = ("mark", "half", "timestamp", "backdrop", "harmless")  # the cases that the rivals run on
_QUICK = ("mark", "timestamp")
_METHODS = ("CoRe", "RR-ClArC", "swap", "default")


class Trial(Reviewed):
    """One case, with the concepts that the simulated expert flagged."""

    case: Case

    @cached_property
    def answers(self) -> Guidance:
        return self.guidance(self.case.on_artefact(self.masks, self.regions))

    def students(self, *, compared: bool) -> dict[str, Callable[[], dict[str, Any]]]:
        """By name. What stands before a colon is the method, of which the best setting is reported."""
        students: dict[str, Callable[[], dict[str, Any]]] = {"default": self._repaired}
        if compared:
            students |= {
                "swap": lambda: self._repaired(strength=0.0),
                "CoRe: all": lambda: self._repaired(method="core"),
                "CoRe: light": lambda: self._repaired(method="core", strength=10.0),
                "CoRe: head": lambda: self._repaired(method="core", setting="head"),
                "RR-ClArC: last": lambda: self._rival(rivals.rr_clarc(self.case, 4, 1e3)),
                "RR-ClArC: light": lambda: self._rival(rivals.rr_clarc(self.case, 3, 1e0)),
                "RR-ClArC: heavy": lambda: self._rival(rivals.rr_clarc(self.case, 3, 1e2)),
            }
        if compared and self.case.name == "mark":
            students |= {
                "paste only": lambda: self._rival(
                    rivals.paste_only(self.case, self.masks, self.answers.flagged)
                ),
                "default, head": lambda: self._repaired(setting="head"),
                "default, new": lambda: self._repaired(setting="new"),
            }
        return students

    def concepts(self) -> dict[str, Any]:
        flagged, truth = self.answers.flagged, self.case.truth
        region, order = np.isin(self.masks, flagged), list(self.found.findings)
        return {
            "worst": float(self.case.group_accuracies(self.case.teacher).min()),
            "ias": ias(importance(self.case.teacher, self.splits.test.sample(256)), self.answers.ratings),
            "place": min((order.index(value) + 1 for value in flagged), default=None),
            "of": len(order),
            "covered": float((region & truth).sum() / truth.sum()),
            "iou": float((region & truth).sum() / (region | truth).sum()),
        }

    def pointing(self) -> dict[str, Any]:
        """Three strokes that spill two pixels over the mark, and no corrections."""
        case, carriers = self.case, self.case.truth.any((1, 2))
        rows = np.flatnonzero(carriers)[:3].tolist()
        marks = {row: ndimage.binary_dilation(case.truth[row], iterations=2).astype(np.int8) for row in rows}
        masks = np.concatenate(list(point(case.teacher, case.data, marks).masks(case.teacher, case.data)))
        found = Census.of(case.data.with_masks(masks)).carriers([1])
        return {"found": float(found[carriers].mean()), "false": float(found[~carriers].mean())}

    def _rival(self, student: Classifier) -> dict[str, Any]:
        splits = self.splits
        return self._score(
            student, assess(self.case.teacher, student, splits, self.answers, scored=splits.test)
        )

    def _repaired(self, **chosen: Any) -> dict[str, Any]:
        return self._score(
            *repaired(self.case, self.splits, self.answers, Options(seed=self.case.seed, **chosen))
        )

    def _score(self, student: Classifier, assessed: Assessment) -> dict[str, Any]:
        worst = float(self.case.group_accuracies(student).min())
        return {
            "worst": worst,
            "ias": assessed.ias_after,
            "verdict": judge(assessed.checked.evidence).verdict,
        }


def measure(name: str, seed: int, alone: bool) -> dict[str, Any]:
    trial, key = Trial(Case(name, seed)), f"{name}-{seed}"
    students = trial.students(compared=name in _COMPARED and seed == SEED and not alone)

    def ceiling() -> dict[str, Any]:
        case = Case(name, seed, ceiling=True)
        return {"worst": float(case.group_accuracies(case.teacher).min())}

    def student(own: str) -> dict[str, Any]:
        return remembered(f"{key}-{own}", students[own])

    return {
        "name": name,
        "seed": seed,
        "teacher": remembered(f"{key}-teacher", trial.concepts),
        "ceiling": None if alone else remembered(f"{key}-ceiling", ceiling)["worst"],
        "pointing": remembered(f"{key}-pointing", trial.pointing) if name in ("mark", "rare") else None,
        "students": {own: student(own) for own in students},
    }


def report(results: list[dict[str, Any]]) -> None:
    def best(result: dict[str, Any], method: str) -> float | str:
        own = [s["worst"] for name, s in result["students"].items() if name.partition(":")[0] == method]
        return max(own, default="")

    print_table(
        ["Case", "Seed", "Teacher", *_METHODS, "Ceiling", "Verdict", "IAS before", "IAS after"],
        (
            [
                *(r["name"], r["seed"], r["teacher"]["worst"]),
                *(best(r, method) for method in _METHODS),
                *(r["ceiling"], r["students"]["default"]["verdict"]),
                *(r["teacher"]["ias"], r["students"]["default"]["ias"]),
            ]
            for r in results
        ),
    )
    print_table(
        ["Case", "Seed", "Place", "Concepts", "Covered", "IoU"],
        (
            [r["name"], r["seed"], *(r["teacher"][k] for k in ("place", "of", "covered", "iou"))]
            for r in results
        ),
    )
    print_table(
        ["Brushed", "Seed", "Found", "Falsely found"],
        ([r["name"], r["seed"], *r["pointing"].values()] for r in results if r["pointing"]),
    )
    print_table(
        ["Mark", "Worst group", "IAS", "Verdict"],
        ([n, *s.values()] for n, s in results[0]["students"].items()),
    )
    students = [student for result in results for student in result["students"].values()]
    fixed = [student["worst"] for student in students if student["verdict"] == "fixed"]
    good = [student["verdict"] == "fixed" for student in students if student["worst"] > 0.95]
    mark = fmean(result["students"]["default"]["worst"] for result in results if result["name"] == "mark")
    print(f"\nMark, default, mean of seeds: {mark:.3f}")
    print(f"{len(students)} students. The worst true group of one called fixed: {min(fixed, default=1):.3f}.")
    print(f"Of the {len(good)} above 0.95, {sum(good)} are called fixed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two cases and no rivals, for regressions")
    parser.add_argument("--alone", action="store_true", help="all cases, but no rivals and no ceilings")
    parser.add_argument("--jobs", type=int, default=1, help="cases at a time; a GPU takes several")
    arguments = parser.parse_args()
    runs = [(name, SEED) for name in (_QUICK if arguments.quick else SHORTCUTS)]
    if not arguments.quick:
        runs[1:1] = [("mark", SEED + 1), ("mark", SEED + 2)]
    with multiprocessing.get_context("spawn").Pool(arguments.jobs) as pool:
        alone = arguments.alone or arguments.quick
        report(pool.starmap(measure, [(*run, alone) for run in runs], chunksize=1))


if __name__ == "__main__":
    main()
