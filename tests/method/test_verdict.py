import numpy as np
import pytest
from scipy.stats import binomtest

from conceptloop.check.verdict import Answers, Evidence, Share, Trial, judge

SWAYED = {"erased": (0, 1), "added": (1, 0)}  # a teacher that goes by a mark on the first class


def evidence(student, teacher=SWAYED, each=100, **more):
    """Both models by their accuracy per edit and class; an edit that is left out is passed in full."""
    labels = np.repeat([0, 1], each)

    def answers(accuracies):
        right = np.concatenate([np.arange(each) < round(each * accuracy) for accuracy in accuracies])
        classes = np.where(right, labels, 1 - labels)
        return Answers(classes.tolist(), (0.3 + 0.4 * classes).tolist())

    trials = [
        Trial(edit, [1], answers(teacher.get(edit, (1, 1))), answers(student.get(edit, (1, 1))))
        for edit in ("untouched", "erased", "added", "control")
    ]
    return Evidence(2, labels.tolist(), trials, **{"natural": [], **more})


def everywhere(*accuracies):
    return dict.fromkeys(("untouched", "erased", "added", "control"), accuracies)


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (evidence({}), "fixed"),
        (evidence({"added": (1, 0.95)}), "fixed"),
        (evidence({"added": (1, 0.94)}), "improved"),
        (evidence(everywhere(0.9, 1)), "fixed"),
        (evidence(everywhere(0.89, 1)), "improved"),
        (evidence(SWAYED), "not_fixed"),
        (evidence(everywhere(0.3, 1)), "harmed"),
        (evidence(everywhere(0.92, 1), teacher={}), "harmed"),
        (evidence(everywhere(0.95, 1), teacher={}, each=20), "fixed"),
        (evidence(everywhere(1, 0.92) | {"untouched": (1, 1)}, teacher={}), "not_fixed"),
        (evidence({}, each=19), "inconclusive"),
        (evidence(SWAYED, each=10), "not_fixed"),
        (evidence({"control": (1, 0.6)}), "inconclusive"),
        (evidence({}, entangled=True), "improved"),
        (evidence({}, teacher={}, entangled=True), "inconclusive"),
        (evidence({}, entangled=True, natural=list(range(90, 110))), "fixed"),
        (evidence(everywhere(0.92, 1), natural=list(range(92, 100))), "improved"),
        (evidence({}, leftover=0.5), "not_fixed"),
        (Evidence(2, [], [], []), "inconclusive"),
    ],
)
def test_the_first_rule_that_applies_gives_the_verdict(given, verdict):
    assert judge(given).verdict == verdict


def test_each_class_has_its_own_budget():
    given = evidence(everywhere(0.92, 1), teacher={})
    assert judge(given, budget=[0.1, 0.03]).verdict == "fixed"
    assert judge(given, budget=[0.03, 0.1]).verdict == "harmed"


def test_the_threshold_moves_only_the_students_decisions():
    groups = [group for group in judge(evidence({}), threshold=0.8).groups if group.edit == "untouched"]
    assert [(group.teacher.value, group.student.value) for group in groups] == [(1, 1), (1, 0)]


def test_intervals_are_wilsons():
    for count, total in ((0, 20), (81, 263), (159, 159)):
        share, expected = (
            Share.of(np.arange(total) < count),
            binomtest(count, total).proportion_ci(method="wilson"),
        )
        assert (share.low, share.high) == pytest.approx(expected, abs=1e-4)
