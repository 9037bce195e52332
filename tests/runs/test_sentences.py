from types import SimpleNamespace

import numpy as np

from conceptloop.app.runs.sentences import names, verdict_sentence
from conceptloop.check.verdict import Change, Share

DECISIONS = [SimpleNamespace(name=name) for name in ("mark", "mark", "stamp", "glare", "ruler")]


def change(label, edit, values, before, after):
    return Change(label, edit, values, *(Share.of(np.arange(400) < count) for count in (before, after)))


def sentence(headline, remaining):
    return verdict_sentence(
        SimpleNamespace(headline=headline, remaining=remaining), DECISIONS, ["bad", "good"]
    )


def test_one_changed_decision_is_never_rounded_to_none():
    added = change(1, "added", [1, 2], 400, 1)
    assert sentence(added, added) == (
        "Before, adding “mark” changed 100% of decisions on “good” images. Now it changes 1%."
    )


def test_a_success_does_not_hide_an_edit_that_still_sways_the_student():
    told = sentence(change(1, "added", [1], 400, 0), change(0, "erased", [3], 200, 160))
    assert told.endswith(
        "Now it changes 0%. But erasing “stamp” now changes 40% of decisions on “bad” images."
    )


def test_a_long_list_of_names_is_cut_short():
    assert names(DECISIONS, [1, 3, 4]) == "“mark”, “stamp” and “glare”"
    assert names(DECISIONS, [1, 2, 3, 4, 5]) == "“mark”, “stamp” and 2 more"
