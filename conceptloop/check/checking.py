"""The check: both models on held-out pictures, untouched and with the flagged concepts edited."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from conceptloop.check.edits import Planned, planned_edits
from conceptloop.check.evidence import Answers, Edit, Evidence, Output, Trial
from conceptloop.check.flags import describe_flags
from conceptloop.check.sitting import Sitting, answers
from conceptloop.check.splits import Splits
from conceptloop.concepts.conditions import condition_effect
from conceptloop.concepts.effect import measure_effect
from conceptloop.concepts.findings import Effect
from conceptloop.conditions.cells import cells
from conceptloop.progress import Progress, silent
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.census import Census
from conceptloop.reliance.trials import Tester
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch, Dataset, batches, sample_rows, to_bytes
from conceptloop.runtime.passes import fast_passes
from conceptloop.thresholds import THRESHOLDS

PICTURES = 1000  # the most held-out ones that are checked
_EDITED = 3000  # pictures for all edits together; but one edit is made on `_FEWEST_EDITED`, if there are such
_FEWEST_EDITED = 120
_WIDENED = 48
_PAIRS = 12


@dataclass(frozen=True)
class CheckPair:
    """An edited picture, to show beside the untouched one in its row, with both models' decisions on it."""

    row: int
    edit: Edit
    concepts: list[int]
    picture: np.ndarray
    teacher: int
    student: int


@dataclass(frozen=True)
class Checked:
    evidence: Evidence
    pairs: list[CheckPair]  # the student's failures first, then those that only the teacher makes
    rows: np.ndarray  # the rows of the test split that the evidence speaks of; the challenge photos follow


def check(
    teacher: Classifier,
    student: Classifier,
    splits: Splits,
    guidance: Guidance,
    *,
    plan: Plan | None = None,
    resized: Splits | None = None,
    effects: bool = True,
    progress: Progress = silent,
) -> Checked:
    """Neither model may have trained on, or been chosen by, the test and challenge pictures.

    `resized` holds those same photos, framed alike, for a student of another input size. `effects` also
    measures the concepts that have no flag, on the student. One model given as both is run once.
    """
    classes = int(max(splits.train.labels.max(), splits.test.labels.max(initial=0))) + 1
    rows = sample_rows(splits.test.labels, max(PICTURES, THRESHOLDS.enough * classes))
    if not len(rows):
        return Checked(Evidence(classes, [], []), [], rows)
    test, challenge, plan = splits.test.take(rows), splits.challenge, plan or Plan.of(splits.train, guidance)
    donors, census = splits.train.take(plan.rows), Census.of(test)
    tester = Tester(donors, plan.census, teacher.device, plan.protected)
    planned = list(planned_edits(plan, tester, census))
    most = max(_EDITED // max(1, len(planned)), _FEWEST_EDITED, THRESHOLDS.enough * classes)
    with ExitStack() as passes, torch.no_grad():
        sittings = []
        for model, fed in ((teacher, splits), (student, resized or splits))[: 1 + (student is not teacher)]:
            passes.enter_context(fast_passes(model, fed.test.size, exact=True))
            sittings.append(Sitting(model, fed.test.take(rows), fed.challenge))
        trials = [Trial("untouched", [], *_both([sitting.logits for sitting in sittings]))]
        pairs: list[tuple[int, CheckPair]] = []
        for done, edit in enumerate(planned, 1):
            chosen = np.flatnonzero(edit.takes)
            chosen = chosen[sample_rows(test.labels[chosen], _WIDENED if edit.edit == "widened" else most)]
            trials += _trial(edit, chosen, test, sittings, pairs)
            progress(done / (len(planned) + effects))
    flags = describe_flags(guidance, plan, donors, tester.outer, test, challenge)
    edited = [edit.concepts for edit in planned if edit.edit != "widened"]
    evidence = Evidence(
        *(classes, test.labels.tolist() + (challenge.labels.tolist() if challenge else []), trials),
        flags=[flag if flag.edited or not edited else replace(flag, edited=edited[-1]) for flag in flags],
        together=next((edit.concepts for edit in planned if edit.edit == "swapped"), []),
        challenge=list(range(len(test), len(test) + len(challenge or ()))),
        columns=_columns(guidance, test),
        outputs=_outputs(sittings[0], sittings[-1], test),
        effects=_effects(sittings[-1], test, census, tester, guidance) if effects and not resized else {},
        approved=guidance.approved,
    )
    progress(1)
    return Checked(evidence, [replace(pair, row=int(rows[pair.row])) for _, pair in pairs], rows)


def _trial(
    edit: Planned,
    rows: np.ndarray,
    test: Dataset,
    sittings: list[Sitting],
    pairs: list[tuple[int, CheckPair]],
) -> Iterator[Trial]:
    """The trial, unless the edit changes no picture. It keeps the most telling examples in `pairs`."""

    def made(
        *, control: bool, wanted: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Batch, Tensor]]:
        for places, batch in batches(test.take(rows), sittings[0].model.device):
            if wanted is None or wanted[places].any():
                yield places, batch, edit.make(batch, rows[places], np.random.default_rng(places[0]), control)

    plain, labels = torch.stack([sitting.logits[rows] for sitting in sittings]), test.labels[rows]
    logits, controls, touched = plain.clone(), plain.clone(), np.zeros(len(rows), bool)
    for places, batch, pictures in made(control=False):
        touched[places] = (pictures != batch.pictures).flatten(1).any(1).cpu().numpy()
        logits[:, places] = torch.stack([sitting.on(pictures, batch, rows[places]) for sitting in sittings])
        if edit.edit != "widened":
            shown = _pairs(edit, rows[places], pictures, logits[:, places].argmax(2), labels[places])
            pairs[:] = _most_telling(pairs + [shown[place] for place in np.flatnonzero(touched[places])])
    # Where an edit changes few of a class's decisions, only those get a control. That errs towards reliance.
    needed = (logits.argmax(2) != plain.argmax(2)).numpy()
    for changed in needed:
        shares = np.bincount(labels, changed) / np.bincount(labels).clip(min=1)
        changed |= shares[labels] >= THRESHOLDS.reliance / 2
    for places, batch, pictures in made(control=True, wanted=needed[0] | needed[-1]):
        for sitting, wanted, control in zip(sittings, needed[:, places], controls, strict=True):
            if wanted.any():
                part = Batch(*(tensor[wanted] for tensor in batch))
                control[places[wanted]] = sitting.on(pictures[wanted], part, rows[places[wanted]])
    if touched.any():
        decided, controlled = (_both(list(each[:, touched])) for each in (logits, controls))
        yield Trial(edit.edit, edit.concepts, *decided, rows[touched].tolist(), *controlled)


def _both(logits: list[Tensor]) -> tuple[Answers, Answers]:
    return answers(logits[0]), answers(logits[-1])


def _pairs(
    edit: Planned, rows: np.ndarray, pictures: Tensor, decisions: Tensor, labels: np.ndarray
) -> list[tuple[int, CheckPair]]:
    """The edited pictures, ranked: 0 if the student fails on one, 1 if only the teacher does, else 2."""
    columns = rows.tolist(), to_bytes(pictures), decisions[0].tolist(), decisions[-1].tolist(), labels
    return [
        (
            0 if student != label else 1 if teacher != label else 2,
            CheckPair(row, edit.edit, edit.concepts, picture.copy(), teacher, student),
        )
        for row, picture, teacher, student, label in zip(*columns, strict=True)
    ]


def _most_telling(pairs: list[tuple[int, CheckPair]]) -> list[tuple[int, CheckPair]]:
    """Failures come first, but leave room to show what was repaired. The edits take turns."""
    turns: dict[object, int] = {}

    def turn(ranked: tuple[int, CheckPair]) -> int:
        kind = ranked[0], ranked[1].edit, tuple(ranked[1].concepts)
        turns[kind] = turns.get(kind, 0) + 1
        return turns[kind]

    pairs = sorted(pairs, key=turn)
    by_rank = [[pair for pair in pairs if pair[0] == rank] for rank in range(3)]
    failures = by_rank[0][: _PAIRS - min(_PAIRS // 3, len(by_rank[1]))]
    return (failures + by_rank[1] + by_rank[2])[:_PAIRS]


def _columns(guidance: Guidance, test: Dataset) -> dict[str, list[str]]:
    """Only those that became conditions: the others are identifiers, or free text."""
    return {
        condition.column or "Taken alike": [
            [*condition.cell_names, ""][cell] for cell in cells(condition, test)
        ]
        for condition in guidance.conditions.values()
        if not condition.probe
    }


def _outputs(teacher: Sitting, student: Sitting, test: Dataset) -> list[Output]:
    if teacher.model.target is None or teacher.outputs.shape != student.outputs.shape:
        return []
    old, new = ((sitting.outputs[: len(test)] > 0).int().numpy() for sitting in (teacher, student))
    truth = old if test.outputs is None else np.where(test.outputs < 0, old, test.outputs)
    others = [index for index in range(old.shape[1]) if index != teacher.model.target]
    return [Output(index, *(said[:, index].tolist() for said in (truth, old, new))) for index in others]


def _effects(
    student: Sitting, test: Dataset, census: Census, tester: Tester, guidance: Guidance
) -> dict[int, Effect]:
    """As the review measures them, but on the student and the held-out pictures."""
    model, predicted = student.model, student.logits[: len(test)].argmax(1).numpy()
    effects = {}
    with fast_passes(model, test.size):
        for concept in {*tester.shown, *guidance.conditions} - set(guidance.flagged):
            if condition := guidance.conditions.get(concept):
                effects[concept] = condition_effect(model, test, predicted, condition)
            else:
                inner = guidance.halos.get(concept)
                effects[concept] = measure_effect(
                    model, test, census, predicted, concept, inner, tester=tester
                )
    return effects
