"""From a record's stored evidence to its findings, at its present budgets and thresholds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from conceptloop.app.runs import former
from conceptloop.app.runs.findings import (
    Accuracy,
    Cost,
    CounterExamples,
    Findings,
    FlagOut,
    Photo,
    Unapproved,
)
from conceptloop.app.runs.former import FormerGroup
from conceptloop.app.runs.judging import judgement_of, once_finished
from conceptloop.app.runs.pictures import photo_name
from conceptloop.app.runs.records import Gallery, Judged, Pair, Run
from conceptloop.app.runs.sentences import Wording
from conceptloop.check.evidence import Evidence
from conceptloop.check.status import FlagResult
from conceptloop.check.verdict import Group, Loss

_COUNTER_EXAMPLES = 12
_AUDITED = {
    "not_fixed": "The model relies on what was flagged.",
    "nothing_to_fix": "The model does not rely on anything that was flagged.",
}


def wording_of(record: Judged) -> Wording:
    return Wording(
        [decision.name for decision in record.decisions],
        record.project.classes,
        record.project.teacher.spec.output_names,
        alone=record.alone,
        retrained=isinstance(record, Run),
    )


def findings(record: Judged) -> Findings:
    judgement, words = judgement_of(record), wording_of(record)
    evidence, decisions = once_finished(record, record.evidence), record.decisions
    photos = _photos(record, evidence)

    def accuracies(groups: Iterable[Group]) -> list[Accuracy]:
        return [
            _accuracy(group, words).model_copy(
                update={"column": group.column, "cell": group.cell, "weak": group in judgement.weak}
            )
            for group in groups
            if group.edit != "widened"
        ]

    def flag(found: FlagResult) -> FlagOut:
        decision = decisions[found.concept - 1] if found.concept else None
        return FlagOut(
            id=decision.number if decision else None,
            concept_id=decision.concept_id if decision else None,
            name=decision.name if decision else "All flags together",
            sentence=words.figures(found),
            advice=words.advice(found),
            **{name: getattr(found, name) for name in ("status", "why", "before", "after", "wanted")},
        )

    against = {tuple(each.against): each.edited for each in evidence.flags if each.against}
    return Findings(
        verdict=judgement.verdict,
        sentence=words.headline(judgement),
        reason=_AUDITED.get(judgement.verdict, judgement.reason) if record.alone else judgement.reason,
        flags=[flag(found) for found in judgement.flags],
        together=flag(judgement.together) if judgement.together else None,
        unapproved=[
            Unapproved(id=each.number, concept_id=each.concept_id, name=each.name, effect=effect.value)
            for concept, effect in judgement.unapproved.items()
            for each in [decisions[concept - 1]]
        ],
        groups=accuracies(judgement.groups),
        by_column=accuracies(judgement.by_column),
        costs=[_cost(loss, loss.harmed) for loss in judgement.losses if loss.output is None],
        outputs=[
            _cost(loss, loss.harmed, words.outputs[loss.output])
            for loss in judgement.losses
            if loss.output is not None
        ],
        counter_examples=[
            CounterExamples(
                title=words.photos("natural", concepts),
                total=len(rows),
                photos=_of_every_class([photos[row] for row in rows])[:_COUNTER_EXAMPLES],
            )
            for rows, concepts in against.items()
        ],
        challenge=_mistakes_first(photos[row] for row in evidence.challenge),
        differing=_mistakes_first(photo for photo in photos if photo.teacher != photo.student),
        lookalikes=sum(seen.lookalike for seen in record.seen or ()),
        budgets=record.budgets,
        threshold=record.threshold,
        teacher_threshold=record.teacher_threshold,
        thresholds=evidence.thresholds,
        gallery=_at_thresholds(record),
    )


def former_findings(run: Run) -> Findings:
    """The verdict that version 0.1 stored, with the figures that it showed."""
    evidence, verdict = once_finished(run, run.former_evidence), once_finished(run, run.verdict)
    words, groups = wording_of(run), list(evidence.groups(run.threshold))
    lead = max(
        evidence.changes(run.threshold), key=lambda c: (c.teacher.value, c.edit == "added"), default=None
    )
    return Findings(
        verdict=verdict,
        sentence=words.former(lead) if lead else "",
        reason=former.REASONS[verdict],
        groups=[_accuracy(group, words) for group in groups],
        costs=[_cost(group) for group in groups if group.edit == "untouched"],
        budgets=run.budgets,
        threshold=run.threshold,
        teacher_threshold=0.5,
        gallery=once_finished(run, run.gallery),
    )


def _accuracy(group: Group | FormerGroup, words: Wording) -> Accuracy:
    return Accuracy(
        label=group.label,
        edit=group.edit,
        values=group.concepts,
        names=list(dict.fromkeys(words.concepts[concept - 1] for concept in group.concepts)),
        title=words.photos(group.edit, group.concepts),
        teacher=group.teacher,
        student=group.student,
    )


def _cost(right: Loss | FormerGroup, harmed: bool = False, output: str | None = None) -> Cost:
    total = right.student.total
    return Cost(
        label=right.label,
        total=total,
        teacher_wrong=total - right.teacher.count,
        student_wrong=total - right.student.count,
        harmed=harmed,
        output=output,
    )


def _photos(record: Judged, evidence: Evidence) -> list[Photo]:
    """Row for row."""
    if not evidence.trials:
        return []
    plain = evidence.trials[0]
    said = (
        plain.teacher.decide(record.teacher_threshold).tolist(),
        plain.student.decide(record.threshold).tolist(),
    )
    return [
        Photo(
            image_id=seen.image_id,
            path=seen.path,
            label=label,
            teacher=teacher,
            student=student,
            picture=photo_name(seen.image_id),
        )
        for seen, label, teacher, student in zip(record.seen or [], evidence.labels, *said, strict=True)
    ]


def _mistakes_first(photos: Iterable[Photo]) -> list[Photo]:
    return sorted(photos, key=lambda photo: photo.student == photo.label)


def _of_every_class(photos: list[Photo]) -> list[Photo]:
    """The classes take turns."""
    turns = defaultdict[int, Iterator[int]](count)
    return sorted(photos, key=lambda photo: next(turns[photo.label]))


def _at_thresholds(record: Judged) -> Gallery:
    """The pictures must say what the tables say."""
    gallery = once_finished(record, record.gallery)

    def decided(pair: Pair) -> Pair:
        if pair.chances is None:
            return pair
        teacher, student = pair.chances
        return replace(
            pair, teacher=int(teacher >= record.teacher_threshold), student=int(student >= record.threshold)
        )

    pairs = sorted(map(decided, gallery.pairs), key=lambda pair: pair.student == pair.label)
    return replace(gallery, pairs=pairs)
