"""What every route needs: a transaction, templates and the common responses."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime, timedelta
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from jinja2 import Environment, FileSystemLoader
from sqlalchemy.orm import Session

from conceptloop.app.database import transaction
from conceptloop.app.layout import TEMPLATES


async def _take_turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.turns:
        yield


def _session(_: Annotated[None, Depends(_take_turn, scope="function")]) -> Iterator[Session]:
    with transaction() as db:
        yield db


# With the scope "function", the commit comes before the response: what is acknowledged is saved.
Db = Annotated[Session, Depends(_session, scope="function")]


def percent(share: float | None, digits: int = 0) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def moment(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


templates = Environment(
    loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
templates.filters.update(percent=percent, moment=moment, duration=duration, thousands="{:,}".format)
templates.globals["asset"] = "/static/{}".format  # browsers revalidate these, so they need no version


def render(request: Request, name: str, /, *, status_code: int = 200, **context: Any) -> HTMLResponse:
    """Templates also get `request`, `user` and `engineer` (of the project in the path)."""
    viewer = {
        "request": request,
        "user": getattr(request.state, "user", None),
        "engineer": getattr(request.state, "engineer", False),
    }
    return HTMLResponse(templates.get_template(name).render(viewer | context), status_code)


def from_form(request: Request) -> bool:
    """Whether static/js/forms.js sent the request."""
    return "conceptloop-form" in request.headers


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, status_code=303)


def immutable(content: bytes, media_type: str) -> Response:
    """For content that never changes at its URL. Only the user's own browser may keep it."""
    return Response(
        content, media_type=media_type, headers={"Cache-Control": "private, max-age=31536000, immutable"}
    )


def download(
    content: bytes | Iterator[bytes], filename: str, media_type: str = "application/octet-stream"
) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='')}"}
    if isinstance(content, bytes):
        return Response(content, media_type=media_type, headers=headers)
    return StreamingResponse(content, media_type=media_type, headers=headers)
