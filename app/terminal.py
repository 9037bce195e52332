"""What commands share: with `--json`, standard output is one object and nothing else."""

import json
import sys
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def say(message: str) -> None:
    """For progress and remarks, which are not the command's result."""
    print(message, file=sys.stderr, flush=True)
