from typing import Annotated

import typer

commands = typer.Typer()


@commands.command(rich_help_panel="Run")
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    background: Annotated[
        bool, typer.Option("--background", help="The second demo, whose shortcut is the background.")
    ] = False,
) -> None:
    """Serve, with a demo project: drawn metal parts, and a model that has learnt a shortcut."""
    from conceptloop.app.demo.service import BACKGROUND, NAME, ensure_demo
    from conceptloop.app.operations.serving import serve

    serve("127.0.0.1", port, landing=f"/projects/{ensure_demo(BACKGROUND if background else NAME)}/demo")
