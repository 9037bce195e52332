"""Carries a new secret from the form that made it to the page that shows it, once.

Were the page the answer to the form itself, reloading it would make another secret.
"""

from collections.abc import Callable

from fastapi import Request, Response

from conceptloop.app.accounts import access
from conceptloop.app.web import redirect

_COOKIE = "conceptloop_handover"


def hand_over(request: Request, path: str, secret: str) -> Response:
    response = redirect(path)
    response.set_cookie(
        _COOKIE,
        secret,
        max_age=60,
        path=path,
        httponly=True,
        samesite="strict",
        secure=access.over_tls(request),
    )
    return response


def show_once(request: Request, page: Callable[[str], Response]) -> Response:
    """`page` gets the secret that was just handed over to this path, or an empty one."""
    response = page(secret := request.cookies.get(_COOKIE, ""))
    if secret:
        response.delete_cookie(_COOKIE, path=request.url.path)
    return response
