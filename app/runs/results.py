"""Runs as the pages, the API and the report show them."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.errors import NotFound
from conceptloop.app.projects.records import Project
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs import service
from conceptloop.app.runs.ranking import best_of, rivals
from conceptloop.app.runs.records import Run, picture_key
from conceptloop.app.runs.schemas import ConceptResult, Cost, RankedRun, Results, RunOut, SignOff, Step
from conceptloop.app.runs.sentences import verdict_sentence
from conceptloop.check.verdict import Group


def describe(run: Run) -> RunOut:
    outcome, signed = run.outcome, run.signed_at
    return RunOut(
        id=run.number,
        round=run.extraction.round,
        job_id=run.job_id,
        state=run.job.state,
        created_at=run.created_at,
        origin_id=run.origin,
        teacher_id=run.teacher_id,
        student_id=run.student_id,
        options=outcome.used if outcome else run.options,
        new_model=run.new_model,
        epochs=run.epochs,
        ias_before=outcome.ias_before if outcome else None,
        ias_after=outcome.ias_after if outcome else None,
        delta_ias=outcome.delta_ias if outcome else None,
        verdict=run.verdict,
        worst_group=run.worst_group,
        validation=outcome.validation if outcome else None,
        sign_off=SignOff(name=run.signed_as, note=run.signed_note, when=signed) if signed else None,
    )


def ranked(runs: Sequence[Run]) -> list[RankedRun]:
    best = best_of(runs)

    def place(run: Run) -> RankedRun:
        others = rivals(run, runs)
        rank = others.index(run) + 1 if run.finished else None
        return RankedRun(**dict(describe(run)), rank=rank, rivals=len(others), best=run is best)

    return [place(run) for run in runs]


def results(project: Project, run: Run) -> Results:
    outcome, judgement = service.outcome_of(run), service.judgement_of(run)
    return Results(
        run=describe(run),
        verdict=judgement.verdict,
        sentence=verdict_sentence(judgement, run.decisions, project.classes),
        reason=judgement.reason,
        groups=judgement.groups,
        costs=[_cost(group) for group in judgement.groups if group.edit == "untouched"],
        concepts=[
            ConceptResult(
                decision=decision,
                teacher=outcome.teacher_importance[decision.concept_id],
                student=outcome.student_importance[decision.concept_id],
            )
            for decision in run.decisions
        ],
        budgets=run.budgets,
        threshold=run.threshold,
        cuts=outcome.cuts,
        gallery=service.gallery_of(run),
    )


def _cost(group: Group) -> Cost:
    total = group.student.total
    return Cost(
        label=group.label,
        total=total,
        teacher_wrong=total - group.teacher.count,
        student_wrong=total - group.student.count,
    )


def picture(run: Run, name: str) -> bytes:
    gallery = service.gallery_of(run)
    if name not in gallery.names:
        raise NotFound("This run has no such picture.")
    return storage.get(picture_key(run.project, gallery.folder, name))


def line_of_models(db: Session, project: Project, runs: Sequence[Run]) -> list[Step]:
    """From the imported model to the one under review, and on to its best student if it has one."""
    extraction = newest_extraction(db, project)
    reviewed = extraction.model_id if extraction else project.teacher.id
    makers = {run.student_id: run for run in runs}
    line: list[Run] = []
    run = best_of([run for run in runs if run.teacher_id == reviewed]) or makers.get(reviewed)
    while run:
        line.insert(0, run)
        run = makers.get(run.teacher_id)
    first = describe(line[0]).ias_before if line else None
    return [
        Step(model_id=project.teacher.id, arch=project.teacher.spec.name, run=None, ias=first),
        *(
            Step(
                model_id=run.student.id,
                arch=run.student.spec.name,
                run=describe(run),
                ias=run.outcome.ias_after,
            )
            for run in line
            if run.student and run.outcome
        ),
    ]
