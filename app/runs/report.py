"""The report: one HTML file that needs nothing else, to print or to keep."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import Any

from fastapi.responses import HTMLResponse
from sqlalchemy.orm import object_session

from conceptloop.app.database import now
from conceptloop.app.layout import STATIC
from conceptloop.app.runs import pictures, views
from conceptloop.app.runs.records import Judged, Run
from conceptloop.app.web import templates

_SHEETS = ("base.css", "runs.css", "report.css")


def report_html(run: Run) -> str:
    return standalone("runs/report.html", run, views.results_context(run))


def standalone(template: str, record: Judged, context: dict[str, Any]) -> str:
    db = object_session(record)
    assert db

    def picture(name: str) -> str:
        return _data_address("image/jpeg", pictures.picture(db, record, name))

    inside = {"picture": picture, "style": _style(), "policy": _policy(), "printed": now()}
    return templates.get_template(template).render(context | inside)


def as_page(html: str) -> HTMLResponse:
    return HTMLResponse(html, headers={"Content-Security-Policy": f"{_policy()}; frame-ancestors 'none'"})


def _policy() -> str:
    """The file carries this too, so that it runs and fetches nothing wherever it is opened."""
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    return f"default-src 'none'; img-src data:; font-src data:; style-src 'sha256-{digest}'"


@cache
def _style() -> str:
    """The pages' own style sheets, with the fonts inside."""
    folder = STATIC / "css"
    return re.sub(
        r'url\("(.+?\.woff2)"\)',
        lambda found: f'url("{_data_address("font/woff2", (folder / found[1]).read_bytes())}")',
        "".join((folder / name).read_text("utf-8") for name in _SHEETS),
    )


def _data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
