"""An import's plan and report, for the command line."""

import shlex
import time
from dataclasses import asdict

from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.overview import matrix_of, notes_of
from conceptloop.app.projects.planning import read_files
from conceptloop.app.projects.records import Import, Project
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.projects.requests import Order
from conceptloop.app.runs.warnings import too_few_held_out
from conceptloop.app.terminal import print_json, say
from conceptloop.images.entries import plural, some
from conceptloop.images.plan import Plan

_CLASSES_SHOWN = 30
_POLL_SECONDS = 0.1


def show_dry_run(order: Order, project: Project | None = None, *, as_json: bool) -> None:
    with read_files(order, project) as (plan, listing):
        if as_json:
            skipped = [asdict(each) for each in listing.skipped]
            print_json(asdict(plan) | {"images": plan.images, "skipped": skipped})
        elif not plan.problem:
            print(describe(plan))
    if plan.problem:
        raise Refusal(plan.problem)


def follow(started: Import, *, as_json: bool) -> None:
    """Prints the plan as soon as the worker has it, and then waits for the rest."""
    from conceptloop.app.jobs.waiting import ensure_worker, wait

    try:
        while True:
            ensure_worker()
            with transaction() as db:
                record = db.get(Import, started.id)
            if record is None or record.plan or not record.job.active:
                break
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        with transaction() as db:
            jobs.cancel(db, db.get_one(Job, started.job_id))
        raise
    if record and record.plan and not record.plan.problem:
        say(describe(record.plan)) if as_json else print(describe(record.plan), flush=True)
    wait(started.job_id)


def describe(plan: Plan) -> str:
    classes = plan.classes[:_CLASSES_SHOWN]
    rows = [["", *plan.counts, "such as"]]
    rows += [
        [name, *(f"{counts[at]:,}" for counts in plan.counts.values()), next(iter(plan.samples[at]), "")]
        for at, name in enumerate(classes)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{plural(plan.images, 'image')} of {plural(len(plan.classes), 'class')}:"]
    for name, *counts, example in rows:
        figures = (count.rjust(width) for count, width in zip(counts, widths[1:], strict=False))
        lines.append("  " + "  ".join([name.ljust(widths[0]), *figures, example]))
    lines += [f"  and {len(plan.classes) - len(classes):,} more"] * (classes != plan.classes)
    lines += plan.notes
    lines += [f"The outputs, in the model's order: {some(plan.outputs, 30)}."] * bool(plan.outputs)
    lines += [f"Kept as columns: {some(plan.columns, 20)}."] * bool(plan.columns)
    for each in plan.left_out:
        lines.append(
            f"Left out, {plural(each.count, 'file')}: {each.examples[0].file} {each.examples[0].reason}."
        )
    return "\n".join(lines)


def show_import(import_id: int, *, as_json: bool) -> None:
    with transaction() as db:
        done = db.get_one(Import, import_id)
        project, report, skipped = db.get_one(Project, done.project_id), done.report, done.skipped
        too_few = too_few_held_out(db, project)
    assert report  # its job has succeeded
    notes = [*report.model_notes, *notes_of(project, report), *filter(None, [too_few])]
    if as_json:
        print_json(
            {
                "name": project.name,
                "classes": project.classes,
                "images": report.images,
                "skipped": [asdict(each) for each in skipped],
                "accuracy": report.score and report.score.accuracy,
                "confusion": report.score and report.score.confusion,
                "counts": project.counts,
                "model": asdict(project.teacher.spec),
                "lookalikes": report.lookalikes,
                "notes": notes,
                "advice": report.advice and asdict(report.advice),
            }
        )
    else:
        _print_report(
            project, report, [note for note in notes if not done.plan or note not in done.plan.notes]
        )
    if report.lookalikes:
        copies = plural(report.lookalikes, "held-out image")
        say(f"Warning: the training images hold near copies of {copies}. The project's page shows the pairs.")
    if report.advice:
        say(f"Warning: {report.advice.cause}")
    if report.advice and report.advice.fix:
        command = f"conceptloop correct {shlex.quote(project.name)} --fix"
        say(f"With that it gets about {report.advice.fix.accuracy:.0%} right. To apply it: {command}")


def _print_report(project: Project, report: Report, notes: list[str]) -> None:
    spec = project.teacher.spec
    print(f"{project.name}: {plural(report.images, 'image')} kept, {report.skipped:,} skipped.")
    for each in report.first_skipped:
        print(f"  {each.file} {each.reason}")
    if report.skipped > len(report.first_skipped):
        print("  The project's page lists the others.")
    print(*notes, sep="\n", end="\n" * bool(notes))
    if report.score:
        print(f"{spec.name}, images {spec.framing}, mean {list(spec.mean)}, std {list(spec.std)}.")
        measured = plural(
            report.score.images, "image" if "train" in report.score.splits else "held-out image"
        )
        print(f"Accuracy: {report.score.accuracy:.1%}, measured on {measured}.")
        _print_matrix(project.classes, report.score)


def _print_matrix(classes: list[str], score: Score) -> None:
    if matrix := matrix_of(score, len(classes)):
        corner, width = "is \\ called", max(5, *map(len, classes))
        first = max(width, len(corner))
        print(corner.ljust(first), *(name.rjust(width) for name in classes))
        for name, row in zip(classes, matrix, strict=True):
            print(name.ljust(first), *(str(count).rjust(width) for count in row))
