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
        int | None, typer.Option(metavar="ID", help="Default: the best run, unless it harmed the model.")
    ] = None,
    imported: Annotated[
        bool, typer.Option("--imported", help="The model that the project began with, in place of a run's.")
    ] = False,
    weights: Annotated[Path | None, _file("The model, as safetensors.")] = None,
    onnx: Annotated[Path | None, _file("The model, as ONNX with a free batch size.")] = None,
    transformers: Annotated[Path | None, _file("The model, as a folder for from_pretrained.", "DIR")] = None,
    masks: Annotated[Path | None, _file("A palette PNG of concept ids for each image.", "DIR")] = None,
    report: Annotated[Path | None, _file("The run's report, as one HTML file.")] = None,
    ratings: Annotated[Path | None, _file("Every rating, as .csv or .json.")] = None,
    results: Annotated[Path | None, _file("The run's figures, as .csv or .json.")] = None,
    predictions: Annotated[
        Path | None, _file("Both models' answer for every photo, as .csv or .json.")
    ] = None,
    held_out: Annotated[Path | None, _file("The photos that no model may train on, as CSV.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model, its report, its predictions, the masks or the ratings to files."""
    from conceptloop.app.database import transaction
    from conceptloop.app.exports import files, service, tables
    from conceptloop.app.gate.service import held_out_csv
    from conceptloop.app.projects.service import find_project

    of_model = weights, onnx, transformers, report, results, predictions
    asked = [path for path in (*of_model, masks, ratings, held_out) if path]
    if not asked:
        raise Refusal(
            "Say what to export: --weights, --onnx, --transformers, --masks, --report, --ratings, --results, "
            "--predictions or --held-out."
        )
    if imported and run is not None:
        raise Refusal("Give either --run or --imported.")
    contents: dict[Path, bytes] = {}
    jobs = {}
    with transaction() as db:
        project = find_project(db, name)
        audit = files.newest_audit(db, project) if report and run is None else None
        wanted = any(path for path in of_model if not (audit and path is report))
        subject = service.chosen(db, project, run, imported=imported) if run or wanted else None
        chosen = subject.run if subject else None
        if not chosen and (results or (report and not audit)):
            raise Refusal("Only a run has results. Retrain first, or audit the model: conceptloop check.")
        if report and audit:
            contents[report] = audit
        if subject and weights:
            contents[weights] = service.weights(subject, weights.name)
        if subject and transformers:
            contents |= {
                transformers / file: data for file, data in service.transformers_files(subject).items()
            }
        if chosen and report:
            from conceptloop.app.runs.report import report_html  # it brings the web framework with it

            contents[report] = report_html(chosen).encode()
        if chosen and results:
            contents[results] = tables.as_file(
                results.name, tables.ResultRow, tables.result_rows(project, chosen)
            )
        if ratings:
            contents[ratings] = tables.as_file(
                ratings.name, tables.RatingRow, tables.rating_rows(db, project)
            )
        if held_out:
            contents[held_out] = held_out_csv(db, project)
        if subject and onnx:
            jobs[onnx] = service.start_onnx(db, subject, onnx.name)
        if subject and predictions:
            jobs[predictions] = service.start_predictions(db, subject, tables.form_of(predictions.name))
        masks_job = service.start_masks(db, project) if masks else None
        verdict = files.verdict_line(subject) if subject else None
    for path, content in contents.items():
        files.write(path, [content])
    for path, job in jobs.items():
        files.write(path, files.made_by(job))
    if masks and masks_job:
        files.unpack(masks, files.made_by(masks_job))
    say(f"Wrote {', '.join(map(str, asked))}.")
    if weights or onnx:
        say("The model's metadata has its classes, its preprocessing and, as “usage”, a script for it.")
    if subject and transformers and subject.threshold != 0.5:
        say(f"transformers knows no threshold, so apply this model's yourself: {subject.threshold:g}.")
    if as_json:
        print_json(
            {
                "run": chosen and chosen.number,
                "verdict": chosen and chosen.verdict,
                "files": list(map(str, asked)),
            }
        )
    elif verdict:
        print(verdict)
