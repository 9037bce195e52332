"""The `conceptloop` command, put together from the feature folders."""

import io
import sys

import typer

from conceptloop.app.errors import explain
from conceptloop.app.jobs import local_worker
from conceptloop.app.layout import feature_modules

# In the order in which a new user needs them; other features follow.
HELP_ORDER = {
    name: place for place, name in enumerate(["demo", "projects", "review", "runs", "exports", "operations"])
}

_NEED_A_WORKER = {"create", "correct", "add", "extract", "point", "retrain", "check"}


def create_cli() -> typer.Typer:
    cli = typer.Typer(
        help="See what an image classifier relies on, have an expert rate it, and repair the model.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    modules = feature_modules("commands")
    modules.sort(key=lambda module: HELP_ORDER.get(module.__name__.split(".")[-2], len(HELP_ORDER)))
    for module in modules:
        cli.add_typer(module.commands)
    return cli


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash a terminal that knows only ASCII
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if arguments is None and _needs_a_worker(sys.argv[1:]):
            local_worker.head_start()
        create_cli()(arguments, prog_name="conceptloop")
    except Exception as error:
        refusal = explain(error)
        if refusal is None and not isinstance(error, OSError):  # an OSError names its file and its cause
            raise
        print(f"Error: {refusal or error}", file=sys.stderr)
        sys.exit(1)


def _needs_a_worker(words: list[str]) -> bool:
    return len(words) > 1 and words[0] in _NEED_A_WORKER and not {"--help", "--dry-run"} & set(words)
