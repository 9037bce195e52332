"""An import's report, for the command line."""

import shlex
from dataclasses import asdict

from conceptloop.app.database import transaction
from conceptloop.app.projects.overview import matrix_of, notes_of
from conceptloop.app.projects.records import Import, Project
from conceptloop.app.projects.reports import Report, Score
from conceptloop.app.terminal import print_json, say
from conceptloop.images.entries import plural


def show_import(import_id: int, *, as_json: bool) -> None:
    with transaction() as db:
        done = db.get_one(Import, import_id)
        project, report, skipped = db.get_one(Project, done.project_id), done.report, done.skipped
    assert report  # its job has succeeded
    notes = [*report.model_notes, *notes_of(project, report)]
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
                "notes": notes,
                "advice": report.advice and asdict(report.advice),
            }
        )
    else:
        _print_report(project, report, notes)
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
        print(f"Accuracy: {report.score.accuracy:.1%}, measured on {plural(report.score.images, 'image')}.")
        _print_matrix(project.classes, report.score)


def _print_matrix(classes: list[str], score: Score) -> None:
    if matrix := matrix_of(score, len(classes)):
        corner, width = "is \\ called", max(5, *map(len, classes))
        first = max(width, len(corner))
        print(corner.ljust(first), *(name.rjust(width) for name in classes))
        for name, row in zip(classes, matrix, strict=True):
            print(name.ljust(first), *(str(count).rjust(width) for count in row))
