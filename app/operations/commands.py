from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]


@commands.command(rich_help_panel="Run")
def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 opens the server to the network.")] = "127.0.0.1",
    port: Port = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker beside the server.")] = True,
) -> None:
    """Start the server and one worker, and print a sign-in link."""
    from conceptloop.app.operations import serving

    serving.serve(host, port, worker=worker)


@commands.command(rich_help_panel="Administer")
def backup(file: Annotated[Path, typer.Argument(help="The zip file to write.")]) -> None:
    """Write all records and files to one zip file. Safe while the server runs."""
    from conceptloop.app.operations import archive

    counts = archive.backup(file)
    print(f"Wrote {counts.records:,} records and {counts.files:,} files to {file}.")


@commands.command(rich_help_panel="Administer")
def restore(file: Annotated[Path, typer.Argument(help="A zip file that `backup` wrote.")]) -> None:
    """Load a backup into an empty installation, on either database and either storage."""
    from conceptloop.app.operations import archive

    counts = archive.restore(file)
    print(f"Restored {counts.records:,} records and {counts.files:,} files.")
