"""A check's findings on the command line."""

from collections.abc import Iterator
from typing import Any

from conceptloop.app.review.sentences import percent
from conceptloop.app.runs.findings import Findings


def as_object(found: Findings) -> dict[str, Any]:
    return {
        **found.model_dump(include={"verdict", "reason", "sentence"}),
        "concepts": [
            flag.model_dump(include={"id", "name", "status", "advice"})
            | {"before": flag.before.value, "after": flag.after.value}
            for flag in found.flags
        ],
        "unapproved": [concept.model_dump(exclude={"concept_id"}) for concept in found.unapproved],
    }


def lines(found: Findings) -> Iterator[str]:
    if found.sentence:
        yield found.sentence
    for flag in found.flags:
        yield f"  {flag.id}  {flag.name}: {flag.status}. {flag.advice}"
    if found.together and found.together.status in ("remains", "untested"):
        yield f"  {found.together.name}: {found.together.status}. {found.together.advice}"
    if found.lookalikes:
        yield f"{found.lookalikes} checked photos have a near copy in training. That flatters the accuracy."
    for concept in found.unapproved:
        yield f"It now decides by “{concept.name}” ({percent(concept.effect)}), which nobody has approved."
