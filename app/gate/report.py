"""A check arranged for reading, and its report."""

from typing import Any

from sqlalchemy.orm import Session

from conceptloop.app.gate.records import Check
from conceptloop.app.gate.results import results
from conceptloop.app.gate.service import HELD_OUT
from conceptloop.app.runs.report import standalone
from conceptloop.app.runs.views import findings_context


def check_context(db: Session, check: Check) -> dict[str, Any]:
    sides = (
        {"student": "The model"} if check.alone else {"teacher": "Reviewed model", "student": "This model"}
    )
    return findings_context(check, results(db, check), sides) | {"held_out": HELD_OUT}


def report_html(db: Session, check: Check) -> str:
    return standalone("gate/report.html", check, check_context(db, check))
