"""The check: both models on held-out pictures, with the flagged concepts erased and added."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptloop.check.verdict import Answers, Edit, Evidence, Trial
from conceptloop.progress import Progress, silent
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance import edits
from conceptloop.reliance.artefacts import Artefact, Plan
from conceptloop.reliance.census import Census
from conceptloop.reliance.trials import Editor
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, sample_rows, to_bytes
from conceptloop.runtime.passes import fast_passes
from conceptloop.thresholds import FEWEST

_PICTURES = 1000
_PAIRS = 12
_SURROUNDED = 48  # pictures
_LOPSIDED = 0.1  # a concept's area in the class with least of it, over that in the class with most
_RARE = 0.02  # classes whose shares of carriers differ by less have no counter-examples


@dataclass(frozen=True)
class CheckPair:
    """An edited picture, to show beside the untouched one in its row, with both models' decisions on it."""

    row: int
    edit: Edit
    picture: np.ndarray
    teacher: int
    student: int


@dataclass(frozen=True)
class Checked:
    evidence: Evidence
    pairs: list[CheckPair]  # the student's failures first, then those that only the teacher makes
    rows: np.ndarray  # the rows of the held-out set that the evidence speaks of


def check(
    teacher: Classifier,
    student: Classifier,
    test: Dataset,
    donors: Dataset,
    guidance: Guidance,
    progress: Progress = silent,
) -> Checked:
    """`donors` are the training pictures with their masks; `test` was seen by no training and no choice."""
    classes = int(max(donors.labels.max(), test.labels.max(initial=0))) + 1
    rows = sample_rows(test.labels, max(_PICTURES, FEWEST * classes))
    if not len(rows):
        return Checked(Evidence(classes, [], [], []), [], rows)
    test, plan = test.take(rows), Plan.of(donors, guidance)
    editor = Editor(plan, donors, teacher.device)
    logits: dict[tuple[Edit, tuple[int, ...]], list[Tensor]] = {}
    pairs: list[tuple[int, CheckPair]] = []
    with (
        fast_passes(teacher, test.size, exact=True),
        fast_passes(student, test.size, exact=True),
        torch.no_grad(),
    ):
        for own, batch in batches(test, teacher.device, progress):
            plain = torch.stack([teacher(batch.pictures), student(batch.pictures)])
            logits.setdefault(("untouched", ()), []).append(plain)
            for edit, concepts, pictures in editor.edit(batch, test.labels[own]):
                both, changed = plain.clone(), (pictures != batch.pictures).flatten(1).any(1)
                if changed.any():
                    both[:, changed] = torch.stack([teacher(pictures[changed]), student(pictures[changed])])
                logits.setdefault((edit, tuple(concepts)), []).append(both)
                if edit != "control":
                    pairs += _pairs(rows[own], edit, pictures, changed, both.argmax(2), batch.labels)
            pairs = _most_telling(pairs)
        leftover = _leftover(student, test, plan)
    trials = [
        Trial(edit, list(concepts), *(_answers(own) for own in torch.cat(parts, 1)))
        for (edit, concepts), parts in logits.items()
    ]
    taught = Census.of(donors.sample(_PICTURES))
    wide = [artefact for artefact in plan.artefacts if artefact.kind != "spot"]
    entangled = any(_is_entangled(taught, artefact) for artefact in wide)
    natural = _natural(Census.of(test), taught, plan)
    evidence = Evidence(classes, test.labels.tolist(), trials, natural, entangled, leftover)
    return Checked(evidence, [pair for _, pair in pairs], rows)


def _answers(logits: Tensor) -> Answers:
    chances = logits.double().softmax(1)[:, 1].round(decimals=5).tolist() if logits.shape[1] == 2 else None
    return Answers(logits.argmax(1).tolist(), chances)


def _pairs(
    rows: np.ndarray, edit: Edit, pictures: Tensor, changed: Tensor, decisions: Tensor, labels: Tensor
) -> list[tuple[int, CheckPair]]:
    """The edited pictures, ranked: 0 if the student fails on one, 1 if only the teacher does, else 2."""
    wrong = decisions != labels
    ranks = torch.where(wrong[1], 0, torch.where(wrong[0], 1, 2)).tolist()
    stored, (teacher, student) = to_bytes(pictures), decisions.tolist()
    return [
        (
            ranks[index],
            CheckPair(int(rows[index]), edit, stored[index].copy(), teacher[index], student[index]),
        )
        for index in changed.nonzero()[:, 0].tolist()
    ]


def _most_telling(pairs: list[tuple[int, CheckPair]]) -> list[tuple[int, CheckPair]]:
    """Failures come first, but leave room to show what was repaired."""
    by_rank = [[pair for pair in pairs if pair[0] == rank] for rank in range(3)]
    failures = by_rank[0][: _PAIRS - min(_PAIRS // 3, len(by_rank[1]))]
    return (failures + by_rank[1] + by_rank[2])[:_PAIRS]


def _leftover(student: Classifier, test: Dataset, plan: Plan) -> float:
    """The share of decisions that change when the spots' surroundings go too, net of such a hole elsewhere.

    Whatever the masks missed of an artefact is left behind by the training edits and the other trials alike.
    """
    concepts = [
        concept for artefact in plan.artefacts if artefact.kind == "spot" for concept in artefact.concepts
    ]
    carriers = test.take(np.flatnonzero(Census.of(test).carriers(concepts))).sample(_SURROUNDED)
    (height, width), net = test.size, 0
    for _, batch in batches(carriers, student.device):
        near = edits.complete(batch.pictures, edits.region_of(batch.masks, concepts))
        wide = edits.grow(near, 4 * edits.rim(test.size))
        holes = near, wide, near | wide.roll((height // 3, width // 3), (2, 3))
        erased, widely, control = (student(edits.fill(batch.pictures, hole)).argmax(1) for hole in holes)
        net += int((widely != erased).sum() - (control != erased).sum())
    return max(0, net) / max(1, len(carriers))


def _is_entangled(taught: Census, artefact: Artefact) -> bool:
    """Whether most of the artefact is in concepts that one class shows and another hardly does."""
    areas = np.array(
        [taught.by_class(taught.area([concept]))[np.unique(taught.labels)] for concept in artefact.concepts]
    )
    lopsided = areas.min(1) < _LOPSIDED * areas.max(1)
    return bool(areas[lopsided].sum(0).max() > areas.sum(0).max() / 2)


def _natural(census: Census, taught: Census, plan: Plan) -> list[int]:
    """Rows with an artefact that their class lacks in training, or without one that it mostly has."""
    against = np.zeros(len(census.labels), bool)
    for artefact in plan.artefacts:
        concepts = artefact.concepts
        least = taught.usual_area(concepts) / 2 if artefact.kind != "spot" else artefact.least_area
        shares = taught.by_class(taught.area(concepts) > least, census.labels.max() + 1)
        if np.ptp(shares) > _RARE:
            usual = shares > (shares.min() + shares.max()) / 2
            against |= (census.area(concepts) > least) != usual[census.labels]
    return np.flatnonzero(against).tolist()
