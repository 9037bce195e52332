"""Results that outlast an interrupted benchmark, and the tables that they are printed in."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchmarks.cases import CACHE


def remembered(name: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Delete the cache's `results` folder to measure again after a change to the method."""
    stored = CACHE / "results" / f"{name}.json"
    if not stored.exists():
        text = json.dumps(measure())
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_text(text)
    return json.loads(stored.read_text())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(
            "|",
            " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row),
            "|",
            flush=True,
        )
