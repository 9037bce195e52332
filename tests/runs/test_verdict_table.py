"""docs/results.md says that the first row of its table that applies gives the verdict."""

import re
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import get_args

from conceptloop.check.status import Status
from conceptloop.check.verdict import Verdict, judge
from conceptloop.thresholds import THRESHOLDS
from tests.method.test_verdict import BY_MARK, GONE, REMAINS, RIGHT, UNUSED, evidence

MANUAL = (Path(__file__).parents[2] / "docs" / "results.md").read_text("utf-8")
ROWS = re.findall(r"^\| \d+ \| (.+?) \| `(\w+)` \|", MANUAL, re.MULTILINE)


def applying(found):
    """Each row's words, with what they mean. A change to either must be made here too."""
    statuses, whys = {flag.status for flag in found.flags}, {flag.why for flag in found.flags}
    less = any(flag.lessened for flag in found.flags)
    sizes = [group.student.total for group in found.groups if group.edit == "untouched"]
    return {
        "A class, or another output, is harmed": any(loss.harmed for loss in found.losses),
        "Nothing is flagged": not statuses,
        "A flag `remains`, the reliance on one is clearly less, and no outline misses a part": (
            "remains" in statuses and less and "leftover" not in whys
        ),
        "A flag `remains`": "remains" in statuses,
        f"A class has fewer than {THRESHOLDS.fewest} held-out photos": min(sizes) < THRESHOLDS.fewest,
        "Every flag is `unused`": statuses == {"unused"},
        "A flag is `untested`, and the reliance on one is clearly less": "untested" in statuses and less,
        "A flag is `untested`": "untested" in statuses,
        "A group, or a class of the challenge photos, is not accurate enough": bool(found.weak),
        "Otherwise: a flag is `gone`, and the others are `gone` or `unused`": "gone" in statuses,
    }


def test_the_first_row_that_applies_gives_the_verdict_and_every_row_is_reached():
    kinds = (
        GONE,
        REMAINS,
        UNUSED,
        (BY_MARK, (1, 0.85)),
        (BY_MARK, (0.87, 1)),
        (RIGHT, RIGHT, {"effect": 0.8}),
    )
    flags = [chosen for count in range(3) for chosen in combinations_with_replacement(kinds, count)]
    reached = set()
    for chosen, student, each in product(flags, (RIGHT, (0.91, 1), (0.5, 1)), (15, 100)):
        found = judge(evidence(*chosen, student=student, each=each))
        applies = applying(found)
        row = next(row for row in ROWS if applies[row[0]])
        assert row[1] == found.verdict, (row, chosen, student, each)
        reached.add(row)
    assert reached == set(ROWS)
    assert {verdict for _, verdict in ROWS} == set(get_args(Verdict))


def test_every_status_has_its_row():
    assert [status for status in get_args(Status) if f"\n| `{status}` |" not in MANUAL] == []
