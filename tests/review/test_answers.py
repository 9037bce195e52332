from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conceptloop.app.review.answers import (
    LEVELS,
    alphas,
    combine,
    disputed,
    flags,
    krippendorff_alpha,
    wording,
)

answers = st.lists(st.sampled_from([*LEVELS, "fine", "unsure"]), max_size=7)


def units_of(*coders):
    return [[float(value) for value in unit if value != "."] for unit in zip(*coders, strict=True)]


def test_alpha_gives_the_published_interval_value():
    # Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011): four observers, with missing data.
    units = units_of("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    assert krippendorff_alpha(units) == pytest.approx(0.849, abs=5e-4)


def test_alpha_gives_the_published_binary_value():
    # The same paper's first example.
    assert krippendorff_alpha(units_of("0100000010", "1110010000")) == pytest.approx(0.095, abs=5e-4)


@given(st.lists(st.lists(st.sampled_from(list(LEVELS)), max_size=5), max_size=8))
def test_alpha_equals_its_definition_over_pairs(units):
    pairable = [unit for unit in units if len(unit) > 1]
    values = [value for unit in pairable for value in unit]

    def squares(group):
        return sum((a - b) ** 2 for a, b in permutations(group, 2))

    if not squares(values):
        assert krippendorff_alpha(units) is None
        return
    observed = sum(squares(unit) / (len(unit) - 1) for unit in pairable) / len(values)
    expected = squares(values) / (len(values) * (len(values) - 1))
    assert krippendorff_alpha(units) == pytest.approx(1 - observed / expected)


def test_fine_counts_as_not_flagging_and_unsure_counts_for_nothing():
    found = alphas([[0.0, 0.25, "unsure"], ["fine", 1.0], [0.75, 0.75]])
    assert found.flagging == 1
    assert found.levels == krippendorff_alpha([[0.0, 0.25], [0.75, 0.75]])


@pytest.mark.parametrize(
    ("given_answers", "combined"),
    [
        ([], None),
        (["unsure"], "unsure"),
        ([0.0, 0.25, 1.0], 0.25),
        ([0.0, 1.0], 0.5),
        ([0.0, "unsure", "unsure"], 0.0),
        ([0.0, "fine"], "fine"),
        ([0.0, 0.0, "fine"], 0.0),
    ],
)
def test_answers_combine_to_their_median(given_answers, combined):
    assert combine(given_answers) == combined


@given(answers, st.randoms())
def test_the_order_of_answers_does_not_matter(given_answers, random):
    assert combine(random.sample(given_answers, len(given_answers))) == combine(given_answers)


@given(answers)
def test_a_concept_is_only_flagged_if_somebody_flagged_it(given_answers):
    assert any(map(flags, given_answers)) or not flags(combine(given_answers))


@pytest.mark.parametrize(
    ("given_answers", "is_disputed"),
    [
        ([0.0, 0.25], False),
        ([0.75, 1.0, "fine"], False),
        ([0.0, "unsure"], False),
        ([0.25, 0.5], True),
        ([0.0, "fine"], True),
        ([0.5, 1.0], True),
    ],
)
def test_a_dispute_is_a_flag_against_no_flag_or_levels_far_apart(given_answers, is_disputed):
    assert disputed(given_answers) is is_disputed


def test_a_number_between_the_levels_is_not_rounded_to_a_word():
    assert [wording(0.25), wording(0.375)] == ["Hardly matters", "Importance 0.38"]
