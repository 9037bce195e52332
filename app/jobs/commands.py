import os
from typing import Annotated

import typer

from app.jobs import local_worker

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def worker(
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N. By default, a GPU if there is one.")
    ] = None,
) -> None:
    """Run one more worker, on any host that reaches the database and the storage."""
    if device:
        os.environ["CONCEPTLOOP_DEVICE"] = device
    os.execv(local_worker.COMMAND[0], local_worker.COMMAND)
