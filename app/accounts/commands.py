from datetime import timedelta
from typing import Annotated

import typer

commands = typer.Typer()

Name = Annotated[str | None, typer.Argument(help="By default, the first administrator.")]


@commands.command("sign-in", rich_help_panel="Administer")
def sign_in_link(
    name: Name = None,
    port: Annotated[int, typer.Option(help="The server's port, unless a public URL is set.")] = 8000,
    reset: Annotated[bool, typer.Option("--reset", help="The link asks for a new password.")] = False,
) -> None:
    """Print a link that signs someone in once. It is also how a locked-out administrator gets back in."""
    from conceptloop.app.accounts import service, sign_in
    from conceptloop.app.database import transaction
    from conceptloop.app.settings import settings

    address = settings().public_url or f"http://127.0.0.1:{port}"
    with transaction() as db:
        user = service.named_user(db, name) if name else service.local_user(db)
        link = sign_in.reset_link(db, user, address) if reset else sign_in.link(db, user, address)
    print(link)


@commands.command(rich_help_panel="Administer")
def token(
    name: Name = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="Until it expires.")] = 90,
) -> None:
    """Print a new API token. The Account page lists and revokes them."""
    from conceptloop.app.accounts import service, tokens
    from conceptloop.app.database import transaction

    with transaction() as db:
        user = service.named_user(db, name) if name else service.local_user(db)
        secret = tokens.issue(db, user, "api", timedelta(days=days), "From the command line")
    print(secret)
