import os
import socket
from typing import Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import local_worker

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def worker(
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N. By default, a GPU if there is one.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing; fail unless a worker on this host is alive.")
    ] = False,
) -> None:
    """Run one more worker, on any host that reaches the database and the storage."""
    if check:
        _check()
        return
    if device:
        os.environ["CONCEPTLOOP_DEVICE"] = device
    os.execv(local_worker.COMMAND[0], local_worker.COMMAND)


def _check() -> None:
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs.workers import living

    with transaction() as db:
        if socket.gethostname() not in [worker.host for worker in living(db)]:
            raise Refusal("No worker on this host is alive.")
