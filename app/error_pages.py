"""The one place where an error becomes an HTTP response."""

import logging
import re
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
from conceptloop.app.settings import settings
from conceptloop.app.web import from_form, redirect, render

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
_TITLES = {
    401: "You are signed out",
    403: "This is not open to you",
    404: "There is nothing here",
    409: "This cannot be done now",
    500: "Something went wrong",
    503: "The server cannot answer right now",
}
_REWORDED = (
    ("^Field required", "Fill this in"),
    ("^(Input|String) should", "This should"),
    ("^Value error, ", ""),
    ("a valid integer.*", "a whole number"),
    ("a (valid|finite) number.*", "a number"),
)


class Problem(BaseModel):
    """What the API answers when it refuses."""

    detail: str


def status_of(refusal: errors.Refusal) -> int:
    return next((status for kind, status in STATUS.items() if isinstance(refusal, kind)), 400)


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


def _problems(error: Exception, message: str) -> list[dict[str, str | None]]:
    """For static/js/forms.js: each message, and the name of the input that it is about."""
    if not isinstance(error, RequestValidationError):
        return [{"field": error.field if isinstance(error, errors.Refusal) else None, "message": message}]
    return [
        {"field": str(each["loc"][1]) if each["loc"][1:] else None, "message": _in_plain_words(each["msg"])}
        for each in error.errors()[:20]
    ]


def _in_plain_words(message: str) -> str:
    """One of pydantic's messages, as it reads beside a field."""
    for theirs, ours in _REWORDED:
        message = re.sub(theirs, ours, message)
    return message.removesuffix(".") + "."


def _page_before(request: Request) -> str | None:
    referrer = request.headers.get("referer", "")
    ours = referrer.startswith((str(request.base_url), f"{settings().public_url}/"))
    return referrer if ours and referrer != str(request.url) else None


def error_response(request: Request, error: Exception) -> Response:
    status, message = _describe(error)
    headers = dict(getattr(error, "headers", None) or {})
    path = request.scope["path"]
    if path.startswith(("/api/", "/health")) or path == "/openapi.json":
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return JSONResponse({"detail": message}, status, headers)
    if from_form(request):
        return JSONResponse({"problems": _problems(error, message)}, status, headers)
    if "hx-request" in request.headers:
        notice = Markup('<p class="notice bad" role="alert">{}</p>').format(message)
        return HTMLResponse(notice, status, {"HX-Refresh": "true"} if status == 401 else headers)
    if status == 401 and request.method == "GET":
        return redirect("/sign-in?" + urlencode({"next": path}))
    response = render(
        request,
        "error.html",
        status_code=status,
        status=status,
        title=_TITLES.get(status, "That did not work"),
        message=message,
        back=_page_before(request),
    )
    response.headers.update(headers)
    return response
