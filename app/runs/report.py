"""The report: one HTML file that needs nothing else, to print or to keep."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256

from conceptloop.app.database import now
from conceptloop.app.layout import STATIC
from conceptloop.app.runs import results, service, views
from conceptloop.app.runs.records import Run
from conceptloop.app.web import templates

_SHEETS = ("base.css", "runs.css", "report.css")


def report_html(run: Run) -> str:
    return templates.get_template("runs/report.html").render(
        **views.results_context(run),
        outcome=service.outcome_of(run),
        record=run,
        picture=lambda name: _data_address("image/jpeg", results.picture(run, name)),
        style=_style(),
        policy=policy(),
        printed=now(),
    )


def policy() -> str:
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
