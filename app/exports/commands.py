from pathlib import Path
from typing import Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.terminal import AsJson, print_json, say

commands = typer.Typer()


def _file(description: str, form: str = "FILE") -> typer.models.OptionInfo:
    return typer.Option(help=description, metavar=form, show_default=False)


@commands.command(rich_help_panel="The loop")
def export(
    name: Annotated[str, typer.Argument(help="The project's name.")],
    run: Annotated[
        int | None, typer.Option(metavar="ID", help="Default: the best run of the newest round.")
    ] = None,
    weights: Annotated[Path | None, _file("The student, as safetensors.")] = None,
    onnx: Annotated[Path | None, _file("The student, as ONNX with a free batch size.")] = None,
    masks: Annotated[Path | None, _file("A palette PNG of concept ids for each image.", "DIR")] = None,
    report: Annotated[Path | None, _file("The run's report, as one HTML file.")] = None,
    ratings: Annotated[Path | None, _file("Every rating, as .csv or .json.")] = None,
    results: Annotated[Path | None, _file("The run's figures, as .csv or .json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a repaired model, its report, the masks or the ratings to files."""
    from conceptloop.app.database import transaction
    from conceptloop.app.exports import files, service, tables
    from conceptloop.app.projects.service import find_project

    asked = [path for path in (weights, onnx, masks, report, ratings, results) if path]
    if not asked:
        raise Refusal("Say what to export: --weights, --onnx, --masks, --report, --ratings or --results.")
    contents: dict[Path, bytes] = {}
    with transaction() as db:
        project = find_project(db, name)
        chosen = service.chosen_run(db, project, run) if run or weights or onnx or report or results else None
        if chosen and weights:
            contents[weights] = service.weights(chosen, weights.name)
        if chosen and report:
            from conceptloop.app.runs.report import report_html  # it brings the web framework with it

            contents[report] = report_html(chosen).encode()
        if chosen and results:
            contents[results] = files.table(results, tables.ResultRow, tables.result_rows(project, chosen))
        if ratings:
            contents[ratings] = files.table(ratings, tables.RatingRow, tables.rating_rows(db, project))
        onnx_job = service.start_onnx(db, chosen, onnx.name) if chosen and onnx else None
        masks_job = service.start_masks(db, project) if masks else None
        verdict = files.verdict_line(project, chosen) if chosen else None
    for path, content in contents.items():
        files.write(path, [content])
    if onnx and onnx_job:
        files.write(onnx, files.made_by(onnx_job))
    if masks and masks_job:
        files.unpack(masks, files.made_by(masks_job))
    say(f"Wrote {', '.join(map(str, asked))}.")
    if weights or onnx:
        say("The model's metadata has its classes, its preprocessing and, as “usage”, a script for it.")
    if as_json:
        print_json(
            {
                "run": chosen and chosen.id,
                "verdict": chosen and chosen.verdict,
                "files": list(map(str, asked)),
            }
        )
    elif verdict:
        print(verdict)
