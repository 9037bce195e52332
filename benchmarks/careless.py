"""Verdicts against the truth, whatever the expert flags: `python -m benchmarks.careless [CASE ...]`."""

import argparse
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import SEED, SIZE, Case, Taught
from benchmarks.natural import Pets
from benchmarks.results import print_table, remembered
from benchmarks.reviewed import Reviewed, repaired
from benchmarks.things import off_subject
from conceptloop.check.verdict import judge
from conceptloop.reliance.census import Census
from conceptloop.repair.options import Options
from conceptloop.runtime.data import predict

_SIZE = 96
_ALL = ("exact", "all but the evidence", "background", "shortcut and evidence", "evidence", "everything")
_RANDOM = ("random 1", "random 2", "random 3")
# By case, its experts. The last three cases played no part in developing the check.
_EXPERTS = {
    "demo": (*_ALL, *_RANDOM, "random 4", "random 5", "random 6"),
    "demo-two": ("exact", "rare only", "all but the evidence", *_RANDOM[:2]),
    "mark": ("exact", "all but the evidence", "background", "random 1"),
    "timestamp": ("exact", "background", "shortcut and evidence", *_RANDOM[:2]),
    "letters": ("exact", "rare only", "background", *_RANDOM[:2]),
    "pets": ("exact", "evidence", *_RANDOM[:2]),
    "frame": ("exact", "random 1"),
    "ruler": ("exact", "random 1"),
    "glare": ("exact", "random 1"),
}


class Experts(Reviewed):
    """Simulated ones. `exact` flags what shows the shortcut, and the others are careless in some way."""

    def flags(self, expert: str) -> list[int]:
        regions, shortcut, census = self.regions, self.shortcut(), Census.of(self.splits.train)
        others = [concept for concept in regions if concept not in shortcut]
        # What a sound model would go by: of the other concepts, the one that tells the classes apart best.
        shares = {concept: census.by_class(census.area([concept])) for concept in others}
        evidence = sorted(
            others, key=lambda concept: -np.ptp(shares[concept]) / (shares[concept].max() + 1e-9)
        )[:1]
        rng = np.random.default_rng([self.case.seed, zlib.crc32(expert.encode())])
        answers: dict[str, Callable[[], list[int]]] = {
            "exact": lambda: shortcut,
            "rare only": lambda: sorted(shortcut, key=lambda concept: census.carriers([concept]).sum())[:1],
            "all but the evidence": lambda: [concept for concept in regions if concept not in evidence],
            "background": lambda: [concept for concept in others if census.is_outer([concept])],
            "shortcut and evidence": lambda: shortcut + evidence,
            "evidence": lambda: evidence,
            "everything": lambda: regions,
        }
        if expert in answers:
            return answers[expert]()
        concepts = list(self.found.findings)
        return rng.choice(concepts, rng.integers(1, len(concepts) // 2 + 2), replace=False).tolist()

    def shortcut(self) -> list[int]:
        if isinstance(self.case, Pets):
            return off_subject(self.masks, self.case.animal)
        assert isinstance(self.case, Case)
        return self.case.on_artefact(self.masks, self.regions)

    def run(self, expert: str) -> dict[str, Any]:
        case, flagged = self.case, self.flags(expert)
        if not flagged:
            return {}
        student, assessed = repaired(case, self.splits, self.guidance(flagged), Options(seed=case.seed))
        judgement = judge(assessed.checked.evidence)
        gone = [flag.concept for flag in judgement.flags if flag.status == "gone"]
        if isinstance(case, Pets):
            photos = case.usual_truth
            named = [min(case.accuracies(student).values())] if set(gone) & set(self.shortcut()) else []
            aimed = []
        else:
            assert isinstance(case, Case)
            photos, worst = case.data.take(case.test), case.worst_by_artefact(student)
            shown = [case.on_artefact(self.masks, self.regions, truth) for truth in case.truths]
            # Only a shortcut that the teacher took can be repaired.
            taken = [accuracy < 0.8 for accuracy in case.worst_by_artefact(case.teacher)]
            named = [worst[place] for place, concepts in enumerate(shown) if set(concepts) & set(gone)]
            aimed = [
                worst[place]
                for place, concepts in enumerate(shown)
                if taken[place] and set(concepts) & set(flagged)
            ]
        old, new = (
            np.bincount(photos.labels, predict(model, photos).argmax(1) == photos.labels)
            / np.bincount(photos.labels)
            for model in (case.teacher, student)
        )
        return {
            "statuses": [
                f"{flag.status} ({flag.why})" if flag.status in ("remains", "untested") else flag.status
                for flag in judgement.flags
            ],
            "verdict": judgement.verdict,
            "kept_old": assessed.checked.evidence.kept_old,
            "named": min(named, default=None),  # the true worst group of the shortcuts that it calls gone
            "aimed": min(aimed, default=None),  # and of the marks that were flagged
            "loss": float((old - new).max()),
        }


def _case(name: str, seed: int) -> Taught:
    if name == "pets":
        return Pets(seed, size=_SIZE)
    if name in ("demo", "demo-two", "frame", "glare"):
        return Case(name, seed, size=80, arch="test_resnet")
    return Case(name, seed, size=SIZE if name == "mark" else _SIZE)  # a casting's defects need the pixels


def report(runs: list[dict[str, Any]]) -> None:
    def statuses(run: dict[str, Any]) -> str:
        return ", ".join(
            f"{run['statuses'].count(status)} {status}" for status in sorted(set(run["statuses"]))
        )

    print_table(
        ["Case", "Expert", "Flags", "Verdict", "Old weights kept", "Worst group, marks flagged", "Loss"],
        (
            [r["case"], r["expert"], statuses(r), r["verdict"], r["kept_old"], r["aimed"], r["loss"]]
            for r in runs
        ),
    )
    named = [run["named"] for run in runs if run["verdict"] == "fixed" and run["named"] is not None]
    hidden = [run["loss"] for run in runs if run["verdict"] != "harmed"]
    true = [run for run in runs if (run["aimed"] or 0) >= 0.95]
    print(
        f"\n{len(runs)} runs. The worst true group of a shortcut called fixed: {min(named, default=1):.3f}."
    )
    print(f"The largest loss on untouched photos without `harmed`: {max(hidden, default=0):.3f}.")
    for title, chosen in (
        ("", true),
        (" by the exact expert", [run for run in true if run["expert"] == "exact"]),
    ):
        fixed = sum(run["verdict"] == "fixed" for run in chosen)
        print(f"Of {len(chosen)} repairs of a mark to 0.95 or more{title}, {fixed} are called fixed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(_EXPERTS)}; by default all")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments, runs = parser.parse_args(), []
    for name in arguments.cases or _EXPERTS:
        experts = Experts(_case(name, arguments.seed))
        for expert in _EXPERTS[name]:
            if run := remembered(f"careless-{name}-{arguments.seed}-{expert}", partial(experts.run, expert)):
                runs.append({"case": name, "expert": expert, **run})
                print(runs[-1], flush=True)
    report(runs)


if __name__ == "__main__":
    main()
