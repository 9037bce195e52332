from typing import TYPE_CHECKING, Annotated, Any

import typer

from conceptloop.app.terminal import AsJson, print_json
from conceptloop.repair.options import Method, Setting

if TYPE_CHECKING:
    from conceptloop.app.runs.schemas import Results

commands = typer.Typer()


def _advanced(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Advanced", show_default=False)


@commands.command(rich_help_panel="The loop")
def retrain(
    name: Annotated[str, typer.Argument(help="The project.")],
    setting: Annotated[
        Setting, typer.Option(help="Train all weights, the head only, or a new model.")
    ] = "all",
    method: Annotated[
        Method, typer.Option(help="Concept swap with CoRe, or CoRe alone as in the paper.")
    ] = "auto",
    harder: Annotated[
        bool, typer.Option("--harder", help="Go on to try several settings; give the best.")
    ] = False,
    budget: Annotated[
        float | None, typer.Option(min=0, max=100, help="The points of accuracy that a class may lose.")
    ] = None,
    model: Annotated[
        int | None, typer.Option(metavar="ID", help="From `models`. Default: the one under review.")
    ] = None,
    strength: Annotated[float | None, _advanced("--lambda", help="The weight of the CoRe term.")] = None,
    learning_rate: Annotated[float | None, _advanced(help="Default: automatic.")] = None,
    epochs: Annotated[int | None, _advanced(help="Default: automatic.")] = None,
    flips: Annotated[bool, _advanced("--flips", help="Mirror and turn the images.")] = False,
    seed: Annotated[int, _advanced(help="Default: 0.")] = 0,
    arch: Annotated[str | None, _advanced(help="Of a new model. Default: the teacher's.")] = None,
    pretrained: Annotated[
        bool, _advanced("--pretrained", help="Start a new model from public weights.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Retrain the model on the ratings, and check whether the repair is real."""
    from conceptloop.app.runs import waiting

    results = waiting.retrain(
        name,
        harder=harder,
        budget=None if budget is None else budget / 100,
        model_id=model,
        setting=setting,
        method=method,
        strength=strength,
        learning_rate=learning_rate,
        epochs=epochs,
        flips=flips,
        seed=seed,
        arch=arch,
        pretrained=pretrained,
    )
    _show(results, as_json)


@commands.command(rich_help_panel="Projects")
def recheck(
    name: Annotated[str, typer.Argument(help="The project.")],
    run: Annotated[int, typer.Option(metavar="ID", help="A run that was judged by the old rule.")],
    as_json: AsJson = False,
) -> None:
    """Give a run of version 0.1 the present check, without retraining."""
    from conceptloop.app.runs import waiting

    _show(waiting.check_again(name, run), as_json)


def _show(results: "Results", as_json: bool) -> None:
    from conceptloop.app.runs.printing import as_object, lines

    run = results.run
    if as_json:
        figures = run.model_dump(include={"ias_before", "ias_after", "delta_ias", "worst_group"})
        print_json({"run": run.id, **as_object(results), **figures})
        return
    print(f"Run {run.id}: {results.verdict.replace('_', ' ')}. {results.reason}", *lines(results), sep="\n")
    print(f"IAS {run.ias_before:.3f} before, {run.ias_after:.3f} after (ΔIAS {run.delta_ias:.3f})")
