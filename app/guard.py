"""What every request passes through: Host and cross-site checks, safety headers, and a log line."""

import ipaddress
import logging
import time
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from conceptloop.app.accounts import access
from conceptloop.app.database import transaction
from conceptloop.app.error_pages import error_response
from conceptloop.app.errors import Forbidden, Refusal
from conceptloop.app.settings import settings
from conceptloop.app.web import from_form

log = logging.getLogger(__name__)

SMALL_BODY = 1 << 20  # bytes; a route that takes more says so with `max_body_size`
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _check_host(request: Request) -> None:
    """Stops DNS rebinding. That needs a name, so any plain IP address passes."""
    try:
        host = urlsplit("//" + request.headers.get("host", "")).hostname or ""
        if host not in ("localhost", urlsplit(settings().public_url or "").hostname):
            ipaddress.ip_address(host)
    except ValueError:
        raise Refusal(
            "This server does not answer to that host name. Set CONCEPTLOOP_PUBLIC_URL to its address."
        ) from None


def _check_same_origin(request: Request) -> None:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        ours = site in ("same-origin", "none")
    else:  # over plain HTTP browsers send only Origin; scripts send neither, and carry nobody's cookie
        ours = origin in (None, settings().public_url, f"{request.url.scheme}://{request.headers['host']}")
    if not ours:
        raise Forbidden("This request came from another site, so it was not carried out.")


def _has_large_body(request: Request) -> bool:
    return (
        "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > SMALL_BODY
    )


def _check_signed_in(request: Request) -> None:
    with transaction() as db:
        access.identify(db, request)


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, started, status = Request(scope), time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if status == 303 and from_form(request):  # `fetch` would follow it, and load the page twice
                    message["status"] = 200
                _add_headers(request, MutableHeaders(scope=message))
            await send(message)

        try:
            _check_host(request)
            if request.method not in ("GET", "HEAD", "OPTIONS"):
                _check_same_origin(request)
                if _has_large_body(request):  # FastAPI would spool it to disk before it asks who sent it
                    await run_in_threadpool(_check_signed_in, request)
            await self.app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise
            await error_response(request, error)(scope, receive, send_with_headers)
        finally:
            _log(request, status, time.perf_counter() - started)


def _add_headers(request: Request, headers: MutableHeaders) -> None:
    for name, value in HEADERS.items():
        headers.setdefault(name, value)
    headers.setdefault(
        "Cache-Control", "no-cache" if request.scope["path"].startswith("/static/") else "no-store"
    )
    if access.over_tls(request):
        headers["Strict-Transport-Security"] = "max-age=31536000"


def _log(request: Request, status: int, seconds: float) -> None:
    user = getattr(request.state, "user", None)
    facts = {
        "method": request.method,
        "path": request.scope["path"],
        "status": status,
        "milliseconds": round(seconds * 1000, 1),
        "user": user and user.id,
    }
    routine = request.method == "GET" and status < 400  # pictures and polling would drown the rest
    log.log(logging.DEBUG if routine else logging.INFO, "request", extra=facts)
