"""The one place where an error becomes an HTTP response."""

import logging
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from markupsafe import Markup
from pydantic import BaseModel
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from conceptloop.app import errors
from conceptloop.app.web import redirect, render

log = logging.getLogger(__name__)

STATUS: dict[type[errors.Refusal], int] = {
    errors.NotSignedIn: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.TooManyAttempts: 429,
    errors.Unavailable: 503,
    errors.DiskFull: 507,
}


class Problem(BaseModel):
    """What the API answers when it refuses."""

    detail: str


def status_of(refusal: errors.Refusal) -> int:
    return next((status for kind, status in STATUS.items() if isinstance(refusal, kind)), 400)


def render_form(
    request: Request, template: str, refusal: errors.Refusal | None, /, **context: Any
) -> Response:
    """A page with a form, which shows `error` if what was sent from it has been refused."""
    return render(
        request, template, status_code=status_of(refusal) if refusal else 200, error=refusal, **context
    )


def _describe(error: Exception) -> tuple[int, str]:
    if refusal := errors.explain(error):
        if status_of(refusal) >= 500:
            log.warning(str(refusal), extra={"cause": str(error.__cause__ or error)})
        return status_of(refusal), str(refusal)
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, e['loc'][1:])) or 'request'}: {e['msg']}" for e in error.errors()]
        return 422, "; ".join(problems[:5]).encode(errors="replace").decode()
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "The request was cut off."
    # The database is the judge of what it can hold: no huge integer, NUL or half a surrogate pair.
    if isinstance(error, exc.DataError | OverflowError | UnicodeEncodeError):
        return 422, "A number is too large, or a text has a character that cannot be stored."
    if isinstance(error, exc.IntegrityError):
        log.warning("conflicting write", exc_info=error)
        return 409, "Someone else changed this at the same moment. Reload and try again."
    log.error("unexpected error", exc_info=error)
    return 500, "This is a fault in Conceptloop. The server's log has the details."


def error_response(request: Request, error: Exception) -> Response:
    status, message = _describe(error)
    headers = dict(getattr(error, "headers", None) or {})
    path = request.scope["path"]
    if path.startswith(("/api/", "/health")) or path == "/openapi.json":
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return JSONResponse({"detail": message}, status, headers)
    if "hx-request" in request.headers:
        notice = Markup('<p class="notice bad" role="alert">{}</p>').format(message)
        return HTMLResponse(notice, status, {"HX-Refresh": "true"} if status == 401 else headers)
    if status == 401 and request.method == "GET":
        return redirect("/sign-in?" + urlencode({"next": path}))
    response = render(request, "error.html", status_code=status, status=status, message=message)
    response.headers.update(headers)
    return response
