"""Whether conditions are found and repaired: `python -m benchmarks.conditions CASE...`.

A case is a plant such as `margin`, several such as `margin+grain`, `halves`, `benches-K`, `pool` or `xray`.
The repair is judged on photos that none of its edits has touched.
"""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.cases import SEED, SIZE, Taught
from benchmarks.conditions_cases import Benches, Planted
from benchmarks.conditions_planting import planted
from benchmarks.natural import Xray
from benchmarks.results import print_table
from benchmarks.reviewed import repaired
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import judge
from conceptloop.concepts.conditions import find_conditions, rank_unlabelled
from conceptloop.concepts.extraction import extract
from conceptloop.concepts.findings import Finding
from conceptloop.conditions.gaps import gaps
from conceptloop.conditions.offers import offers
from conceptloop.ratings.guidance import Guidance
from conceptloop.repair.options import Options
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import predict

Row = dict[str, Any]
_POOLS, _OFFERED, _RARE = 3, 30, 0.05


def build(name: str, seed: int, size: int) -> tuple[Taught, list[str | None]]:
    """The case, and the probes that the simulated expert flags. `None` stands for the benches."""
    if name == "xray":
        return Xray(seed), ["framing"]
    if name == "pool" or name.startswith("benches-"):
        return Benches(int(name.partition("-")[2] or 0), seed, size), [None]
    case = Planted("", seed, size, halves=True) if name == "halves" else Planted(name, seed, size)
    return case, [*case.probes]


def review(case: Taught, wanted: list[str | None], *, regions: bool) -> tuple[Row, dict[int, Finding]]:
    teacher, train, val = case.teacher, case.data.take(case.train), case.data.take(case.val)
    logits = predict(teacher, train)
    start = time.process_time()
    findings = find_conditions(teacher, train, logits, val)
    middle, row = time.process_time(), Row()
    if regions:
        findings = extract(teacher, train, val=val).findings
        row["time added"] = (middle - start) / (time.process_time() - 2 * middle + start)
        row["best region"] = max(f.effect.value for f in findings.values() if not f.condition)
    conditions = {concept: finding.condition for concept, finding in findings.items() if finding.condition}
    flagged = [concept for concept, condition in conditions.items() if condition.probe in wanted]
    row["conditions"] = ", ".join(f"{c.title} {findings[k].effect.value:.2f}" for k, c in conditions.items())
    row["place"] = [list(findings).index(concept) + 1 for concept in flagged]
    if wanted == [None]:
        row["asks for"] = [gap.wanted for concept in flagged for gap in gaps(conditions[concept].counts)]
    return row, {concept: findings[concept] for concept in flagged}


def repair(case: Taught, flagged: dict[int, Finding]) -> Row:
    guidance = Guidance(
        dict.fromkeys(flagged, 0.0),
        effects={concept: finding.effect.value for concept, finding in flagged.items()},
        conditions={concept: finding.condition for concept, finding in flagged.items() if finding.condition},
    )
    splits = Splits(*(case.data.take(rows).held() for rows in (case.train, case.val, case.test)))
    student, assessment = repaired(case, splits, guidance, Options(seed=case.seed, flips=case.flips))
    verdict = judge(assessment.checked.evidence).verdict
    return {"teacher": truth(case, case.teacher), "student": truth(case, student), "verdict": verdict}


def truth(case: Taught, model: Classifier) -> str:
    if isinstance(case, Planted | Benches):
        return " ".join(f"{accuracy:.2f}" for accuracy in case.groups(model))
    test = case.data.take(case.test)
    framed = replace(test, pictures=planted(test.pictures[np.arange(len(test))], "margin", case.seed))
    plain, with_margin = (predict(model, data).argmax(1) for data in (test, framed))
    return f"{(plain == test.labels).mean():.2f} right, a margin changes {(plain != with_margin).mean():.2f}"


def pools(case: Benches, benches: Finding) -> Row:
    """The simulated expert gives each photo its true label."""
    assert benches.condition
    missing, rng, found = gaps(benches.condition.counts), np.random.default_rng(case.seed), []
    usual, odd = np.flatnonzero(~case.against), np.flatnonzero(case.against)
    for _ in range(_POOLS):
        rows = np.append(usual, rng.choice(odd, round(len(usual) * _RARE / (1 - _RARE)), replace=False))
        train, answers = case.data.take(case.train), dict[int, bool]()
        ranked = rank_unlabelled(case.teacher, benches.condition, missing, train, case.truth.take(rows))
        for _ in range(_OFFERED):
            row = offers(ranked.chances, ranked.similarity, answers)[0]
            answers[row] = case.against[rows[ranked.rows[row]]]
        found.append(int(sum(answers.values())))
    return {
        "pool": len(rows),
        "missing ones in it": len(rows) - len(usual),
        f"among the first {_OFFERED}": found,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--size", type=int, default=SIZE)
    parser.add_argument("--no-regions", action="store_true", help="rank the conditions among themselves only")
    parser.add_argument("--no-repair", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.cases:
        case, wanted = build(name, arguments.seed, arguments.size)
        row, flagged = review(case, wanted, regions=not arguments.no_regions)
        if isinstance(case, Benches) and name == "pool":
            row |= pools(case, *flagged.values())
        elif flagged and not arguments.no_repair:
            row |= repair(case, flagged)
        print_table(["case", *row], [[name, *row.values()]])


if __name__ == "__main__":
    main()
