"""The CoRe paper's Table 1, with the authors' settings: `python -m benchmarks.table1`."""

import copy
from functools import cache, partial
from typing import Any, get_args

import numpy as np

from benchmarks.cases import Case
from benchmarks.results import print_table, remembered
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.ias import ias
from conceptloop.reliance.census import Census
from conceptloop.reliance.importance import importance
from conceptloop.repair.options import Options, Setting
from conceptloop.repair.retraining import repair
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset

DENSENET_LAYERS = [
    *(f"features.transition{n}.conv" for n in (1, 2, 3)),
    "features.denseblock4.denselayer16.conv2",
]
_STRENGTHS = (None, 1e3, 1e4)  # the default first
# Importance of pinholes, mark and halo, and ΔIAS, as the paper prints them.
_PAPER = {
    "teacher": "0.81 / 0.44 / 1.00",
    "all": "1.00 / 0.10 / 0.00, 0.67",
    "head": "1.00 / 0.04 / 0.00, 0.70",
    "new": "1.00 / 0.12 / 0.51, 0.40",
}


@cache
def _concepts(case: Case) -> tuple[Dataset, dict[str, int]]:
    """The mark holds most planted pixels, and the halo shares most border with it.

    Pinholes have no truth. The concept that most prefers unmarked defective parts to good ones stands in.
    """
    fit = fit_concepts(case.teacher, case.data, layers=DENSENET_LAYERS, authors=True, seed=case.seed)
    masks = np.concatenate(list(fit.segmenter.masks(case.teacher, case.data)))
    data = case.data.with_masks(masks)
    census, mark = Census.of(data), int(np.bincount(masks[case.truth]).argmax())
    halo, good = int(census.contacts[mark].argmax()), data.labels == case.classes.index("ok_front")
    unmarked = ~good & ~case.truth.any((1, 2))
    preference = census.areas[unmarked].mean(0) / (census.areas[good].mean(0) + 1e-3)
    preference[[mark, halo]] = 0
    return data, {"pinholes": int(preference.argmax()), "mark": mark, "halo": halo}


def _measure(case: Case, setting: Setting | None, strength: float | None = None) -> dict[str, Any]:
    data, concepts = _concepts(case)
    guidance = Guidance({concepts["mark"]: 0.0, concepts["halo"]: 0.0})
    model: Classifier = case.new_model(pretrained=False) if setting == "new" else copy.deepcopy(case.teacher)
    if setting:
        options = Options(setting=setting, method="core", strength=strength, seed=case.seed)
        used = repair(case.teacher, model, data.take(case.train), data.take(case.val), guidance, options)
        strength = used.options.strength
    scores = importance(model, data.take(case.test))
    return {name: scores.get(concept, 0.0) for name, concept in concepts.items()} | {
        "strength": strength,
        "ias": ias(scores, guidance.ratings),
        "worst": float(case.group_accuracies(model).min()),
    }


def main() -> None:
    """As in the paper, each setting is tried with several λ, and the one with the best IAS is shown."""
    case = Case("half", arch="densenet121.tv_in1k")
    rows = {"teacher": remembered("table1-teacher", partial(_measure, case, None))}
    for setting in get_args(Setting):
        tried = [
            remembered(f"table1-{setting}-{strength}", partial(_measure, case, setting, strength))
            for strength in _STRENGTHS
        ]
        rows[setting] = min(tried, key=lambda row: row["ias"])
        print(
            setting, "IAS by λ:", {round(row["strength"]): round(row["ias"], 3) for row in tried}, flush=True
        )
    print_table(
        ["Model", "λ", "Pinholes", "Mark", "Halo", "ΔIAS", "Worst group", "Paper"],
        (
            [
                *(name, round(row["strength"] or 0), row["pinholes"], row["mark"], row["halo"]),
                *(rows["teacher"]["ias"] - row["ias"], row["worst"], _PAPER[name]),
            ]
            for name, row in rows.items()
        ),
    )


if __name__ == "__main__":
    main()
