from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from conceptloop.check.evidence import Answers, Evidence, Flag, Output, Trial, Wanted
from conceptloop.check.verdict import judge
from conceptloop.concepts.findings import Effect
from conceptloop.reliance.estimate import Reliance, Share

RIGHT, BY_MARK = (1, 1), (0, 0)  # accuracies by class


def answers(accuracies, each):
    """The first pictures of each class are the right ones."""
    labels = np.repeat([0, 1], each)
    right = np.concatenate([np.arange(each) < round(each * accuracy) for accuracy in accuracies])
    classes = np.where(right, labels, 1 - labels)
    return Answers(classes.tolist(), (0.3 + 0.4 * classes).tolist())


def evidence(*flags, student=RIGHT, teacher=RIGHT, control=None, each=100, **more):
    """A flag is the teacher's and the student's accuracies under its edit, and any fields of its own."""
    trials, made = [Trial("untouched", [], answers(teacher, each), answers(student, each))], []
    for concept, (old, new, *fields) in enumerate(flags, 1):
        controls = (answers(control or plain, each) for plain in (teacher, student))
        trials.append(
            Trial(
                "added", [concept], answers(old, each), answers(new, each), list(range(2 * each)), *controls
            )
        )
        made.append(replace(Flag(concept, "mark", [concept]), **(fields[0] if fields else {})))
    return Evidence(2, np.repeat([0, 1], each).tolist(), trials, made, **more)


def with_together(given, old, new):
    concepts = [flag.concept for flag in given.flags]
    trial = Trial("swapped", concepts, answers(old, 100), answers(new, 100), list(range(200)))
    return replace(given, trials=[*given.trials, trial], together=concepts)


GONE, REMAINS, UNUSED = (BY_MARK, RIGHT), (BY_MARK, BY_MARK), (RIGHT, RIGHT)
BACKGROUND = {"kind": "surroundings", "needs_real": True, "counter": [Wanted(0, 0, like=1)]}
HARD = list(range(70, 100))


@pytest.mark.parametrize(
    ("given", "verdict", "whys"),
    [
        (evidence(GONE), "fixed", ["cleared"]),
        (evidence(GONE, UNUSED), "fixed", ["cleared", "idle"]),
        (evidence((BY_MARK, (1, 0.95))), "fixed", ["cleared"]),
        (evidence((BY_MARK, (0.92, 0.92))), "improved", ["too_few"]),
        (evidence((BY_MARK, (1, 0.85))), "improved", ["moves"]),
        (evidence(GONE, REMAINS), "improved", ["cleared", "moves"]),
        (evidence(REMAINS), "not_fixed", ["moves"]),
        (evidence((RIGHT, (1, 0.5))), "not_fixed", ["moves"]),
        (evidence(UNUSED, UNUSED), "nothing_to_fix", ["idle", "idle"]),
        (evidence((RIGHT, RIGHT, {"effect": 0.83})), "inconclusive", ["not_reproduced"]),
        (evidence(GONE, ((0.85, 1), RIGHT, {"effect": 0.83})), "improved", ["cleared", "not_reproduced"]),
        (evidence(REMAINS, control=BY_MARK), "inconclusive", ["not_reproduced"]),
        (evidence(GONE, each=19), "inconclusive", ["cleared"]),
        (evidence(((0, 1), RIGHT), each=20), "improved", ["too_few"]),
        (evidence(((0, 1), RIGHT), each=30), "fixed", ["cleared"]),
        (evidence(REMAINS, each=10), "not_fixed", ["moves"]),
        (evidence((BY_MARK, (0.9, 1)), student=(0.9, 1)), "fixed", ["cleared"]),
        (evidence((BY_MARK, (0.87, 1)), student=(0.91, 1)), "improved", ["cleared"]),
        (evidence((BY_MARK, (0.8, 1)), student=(0.8, 1), teacher=(0.8, 1)), "fixed", ["cleared"]),
        (evidence((BY_MARK, (0.89, 1)), student=(0.89, 1)), "harmed", ["cleared"]),
        (evidence(REMAINS, student=(0.3, 1), each=10), "harmed", ["moves"]),
        (evidence((RIGHT, (0.92, 1)), student=(0.92, 1)), "harmed", ["idle"]),
        (evidence((RIGHT, (0.95, 1)), student=(0.95, 1), each=20), "nothing_to_fix", ["idle"]),
        (evidence((*GONE, BACKGROUND)), "improved", ["needs_real"]),
        (evidence((*GONE, BACKGROUND | {"against": HARD})), "improved", ["needs_real"]),
        (evidence((*GONE, BACKGROUND | {"against": HARD}), teacher=(0.7, 1)), "fixed", ["cleared"]),
        (
            evidence((BY_MARK, (0.8, 1), BACKGROUND | {"against": HARD}), teacher=(0.7, 1), student=(0.8, 1)),
            "improved",
            ["real"],
        ),
        (
            evidence((BY_MARK, (0.95, 1)), student=(0.95, 1), challenge=list(range(90, 100))),
            "improved",
            ["cleared"],
        ),
        (with_together(evidence(UNUSED, UNUSED), *GONE), "fixed", ["cleared", "cleared"]),
        (with_together(evidence(UNUSED, UNUSED), *REMAINS), "not_fixed", ["moves", "moves"]),
        (with_together(evidence(GONE, GONE), *REMAINS), "improved", ["cleared", "cleared"]),
        (evidence((BY_MARK, (0.99, 1), {"against": [99]}), student=(0.99, 1)), "fixed", ["cleared"]),
        (evidence(), "inconclusive", []),
        (Evidence(2, [], []), "inconclusive", []),
    ],
)
def test_the_first_rule_that_applies_gives_the_verdict(given, verdict, whys):
    judgement = judge(given)
    assert (judgement.verdict, [flag.why for flag in judgement.flags]) == (verdict, whys)


def test_opposite_changes_do_not_cancel():
    given = evidence(GONE, student=(0.9, 1))
    edited = given.trials[0].student.classes.copy()
    edited[80:100] = [1] * 10 + [0] * 10  # ten right ones turn wrong, and the ten wrong ones right
    given.trials[1] = replace(given.trials[1], student=Answers(edited, None))
    (flag,) = judge(given).flags
    assert (flag.status, flag.after.value) == ("remains", pytest.approx(0.2))


shares = st.tuples(*[st.sampled_from([0, 0.5, 0.8, 0.88, 0.95, 1])] * 2)


@given(st.lists(st.tuples(shares, shares), min_size=1, max_size=3), shares, st.sampled_from([20, 40, 100]))
def test_fixed_and_harmed_keep_their_promises(flags, student, each):
    judgement = judge(evidence(*flags, student=student, each=each))
    statuses = {flag.status for flag in judgement.flags}
    if min(student) < 0.85:
        assert judgement.verdict == "harmed"
    if judgement.verdict == "fixed":
        assert "gone" in statuses and statuses <= {"gone", "unused"}
        assert all(flag.after.high < 0.1 for flag in judgement.flags if flag.status == "gone")


def test_an_untested_flag_says_which_photos_would_do():
    assert judge(evidence((*GONE, BACKGROUND))).flags[0].wanted == [Wanted(0, 30, like=1)]
    assert judge(evidence(((0, 1), RIGHT), each=20)).flags[0].wanted == [Wanted(0, 10)]


def test_each_class_has_its_own_budget_which_can_exceed_the_limit_of_harm():
    given = evidence((BY_MARK, (0.8, 1)), student=(0.8, 1))
    assert judge(given, budget=[0.2, 0.03]).verdict == "fixed"
    assert judge(given, budget=[0.03, 0.2]).verdict == "harmed"


def test_another_output_that_misses_its_findings_is_harm():
    truth = [1] * 20 + [0] * 180
    assert judge(evidence(GONE, outputs=[Output(1, truth, truth, truth)])).verdict == "fixed"
    assert judge(evidence(GONE, outputs=[Output(1, truth, truth, [0] * 5 + truth[5:])])).verdict == "harmed"


def test_only_large_effects_that_nobody_approved_are_named():
    effects = {
        concept: Effect(value, "add", 0, 24) for concept, value in ((2, 0.5), (3, 1), (4, 0.1), (5, 1))
    }
    assert list(judge(evidence(UNUSED, effects=effects, approved=[5])).unapproved) == [3, 2]


def test_the_threshold_moves_only_the_students_decisions():
    groups = [group for group in judge(evidence(GONE), threshold=0.8).groups if group.edit == "untouched"]
    assert [(group.teacher.value, group.student.value) for group in groups] == [(1, 1), (1, 0)]


def test_intervals_are_wilsons():
    for count, total in ((0, 20), (81, 263), (159, 159)):
        share, expected = (
            Share.of(np.arange(total) < count),
            binomtest(count, total).proportion_ci(method="wilson"),
        )
        assert (share.low, share.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("truth", "upset"), [(0.1, 0), (0.1, 0.2), (0.5, 0.1), (0.02, 0.05)])
def test_each_bound_of_reliance_holds_about_nineteen_times_in_twenty(truth, upset):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        by_edit, by_any, by_control = rng.random((3, 60)) < [[truth], [upset], [upset]]
        found.append(Reliance.of(by_edit | by_any, by_control))
    assert np.mean([each.high >= truth for each in found]) > 0.92
    assert np.mean([each.low <= truth for each in found]) > 0.92
