"""Runs as the pages, the API and the report show them."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from conceptloop.app.projects.records import Model, Project
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs import service
from conceptloop.app.runs.ranking import best_of, rivals
from conceptloop.app.runs.reading import findings, former_findings
from conceptloop.app.runs.records import Cut, Run
from conceptloop.app.runs.schemas import ConceptResult, RankedRun, Results, RunOut, SignOff, Step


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
        old_rule=run.old_rule,
        flags=run.flags,
        budgets=run.budgets,
        threshold=run.threshold,
        worst_group=run.worst_group,
        validation=_validation(run),
        sign_off=SignOff(name=run.signed_as, note=run.signed_note, when=signed) if signed else None,
    )


def _validation(run: Run) -> float | None:
    """The repair validates at 0.5, so at another threshold its figure would be untrue."""
    if run.outcome and run.threshold == 0.5:
        return run.outcome.validation
    if not (run.outcome and run.outcome.chances):
        return None
    cut = Cut.at(run.threshold, run.outcome.chances)
    return min(1 - wrong / total for wrong, total in zip(cut.wrong, cut.total, strict=True) if total)


def ranked(runs: Sequence[Run]) -> list[RankedRun]:
    best = best_of(runs)

    def place(run: Run) -> RankedRun:
        others = rivals(run, runs)
        rank = others.index(run) + 1 if run.finished else None
        return RankedRun(**dict(describe(run)), rank=rank, rivals=len(others), best=run is best)

    return [place(run) for run in runs]


def results(project: Project, run: Run) -> Results:
    outcome = service.outcome_of(run)
    return Results(
        **dict(former_findings(run) if run.old_rule else findings(run)),
        run=describe(run),
        concepts=[
            ConceptResult(
                decision=decision,
                teacher=outcome.teacher_importance[decision.concept_id],
                student=outcome.student_importance[decision.concept_id],
            )
            for decision in run.decisions
        ],
        cuts=outcome.cuts,
        stamp=service.judgement_stamp(run),
    )


def line_of_models(db: Session, project: Project, runs: Sequence[Run]) -> list[Step]:
    """From the model that was brought to the one under review, and on to its best student if it has one."""
    extraction = newest_extraction(db, project)
    reviewed = extraction.model_id if extraction else project.teacher.id
    makers = {run.student_id: run for run in runs}
    line: list[Run] = []
    run = best_of([run for run in runs if run.teacher_id == reviewed]) or makers.get(reviewed)
    while run:
        line.insert(0, run)
        run = makers.get(run.teacher_id)
    first = db.get_one(Model, line[0].teacher_id if line else reviewed)
    ias = describe(line[0]).ias_before if line else None
    return [
        Step(model_id=first.id, arch=first.spec.name, run=None, ias=ias),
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
