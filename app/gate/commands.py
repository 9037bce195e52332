from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from conceptloop.app.projects import options
from conceptloop.app.terminal import AsJson, print_json, say

if TYPE_CHECKING:
    from conceptloop.app.gate.schemas import CheckResults

commands = typer.Typer()

NOT_PASSED = 3  # 1 is for errors, and 2 for a command line that cannot be read
_RULINGS = {"passes": "passes", "fails": "fails", "unknown": "cannot be cleared"}
_DIFFERING = 10


@commands.command(rich_help_panel="The loop")
def check(
    context: typer.Context,
    name: options.Name,
    weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_FOLDER", help="Of the model to check. Default: audit the imported one."
        ),
    ] = None,
    model: Annotated[int | None, typer.Option(metavar="ID", help="Or one that `models` lists.")] = None,
    version: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Its name. Default: the file's.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, max=100, help="The points of accuracy that a class may lose.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="With two classes: the chance from which it chooses the second.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report, as HTML.")] = None,
    arch: options.Arch = None,
    activation: options.Activation = None,
    weights_key: options.WeightsKey = None,
    classes: options.Classes = None,
    size: options.Size = None,
    resize: options.Resize = None,
    interpolation: options.Interpolation = None,
    mean: options.Mean = None,
    std: options.Std = None,
    as_json: AsJson = False,
) -> None:
    """Hold a model against the flags, with no review or training. Exits with 0 if it passes, or else 3."""
    from conceptloop.app.gate import waiting

    source = options.model_source(weights)
    results = waiting.check(
        name,
        report=report,
        weights=source and {"path": source.path},
        settings=options.choices_of(context),
        name=version,
        model_id=model,
        budget=None if budget is None else budget / 100,
        threshold=threshold,
    )
    _show(results, as_json)
    if not results.passes:
        raise typer.Exit(NOT_PASSED)


def _show(results: "CheckResults", as_json: bool) -> None:
    from conceptloop.app.review.sentences import percent
    from conceptloop.app.runs.printing import as_object, lines

    found, classes = results.check, results.classes
    groups = [*results.groups, *results.by_column]
    for note in found.notes:
        say(note)
    if as_json:
        print_json(
            {"check": found.id, "model": found.model_id, "passes": results.passes, **as_object(results)}
            | found.model_dump(include={"ruling", "accuracy", "worst_group"})
            | {
                "groups": [
                    group.model_dump(include={"edit", "names", "column", "cell"})
                    | {"class": classes[group.label], "images": group.student.total}
                    | {"accuracy": group.student.value, "reviewed": group.teacher.value}
                    for group in groups
                ],
                "differing": [photo.path for photo in results.differing],
            }
        )
        return
    print(f"Check {found.id}: {results.model} {_RULINGS[found.ruling or 'unknown']}. {results.reason}")
    print(*lines(results), "Accuracy:", sep="\n")
    for group in sorted(groups, key=lambda group: group.label):
        photos = f"{group.column} is {group.cell}" if group.column else group.title
        was = (
            "" if found.model_id == found.reviewed_id else f" (reviewed model {percent(group.teacher.value)})"
        )
        right = f"{percent(group.student.value)} of {group.student.total}"
        print(f"  {classes[group.label]}. {photos}: {right}{was}")
    if differing := [photo.path for photo in results.differing]:
        print(f"The models differ on {len(differing)} photos:", *differing[:_DIFFERING], sep="\n  ")


@commands.command(rich_help_panel="Projects")
def models(
    name: options.Name,
    held_out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the photos that no model may train on, as CSV.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a project's models, with their last verdicts."""
    from conceptloop.app.database import transaction
    from conceptloop.app.exports.files import write
    from conceptloop.app.gate import results, service
    from conceptloop.app.projects.service import find_project

    with transaction() as db:
        project = find_project(db, name)
        versions = results.versions(db, project)
        if held_out:
            write(held_out, [service.held_out_csv(db, project)])
            say(f"Wrote {held_out}.")
    if as_json:
        print_json({"models": [version.model_dump(mode="json") for version in versions]})
        return
    for version in versions:
        judged = version.ruling or version.verdict
        said = f"{judged.replace('_', ' ')} ({version.judged_by})" if judged else "not checked"
        print(f"{version.id}  {version.name}, {version.arch}: {said}")
