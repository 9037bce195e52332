from conceptloop.app.review.sentences import (
    basis,
    counted_sentence,
    effect_sentence,
    outcome_sentence,
    percent,
    seen_sentence,
)
from conceptloop.concepts.findings import Effect

TWO = ["defective", "good"]
MANY = ["crazing", "patches", "pits", "scratches"]


def test_the_effect_names_the_images_that_were_edited():
    assert (
        effect_sentence(Effect(1.0, "add", 0, 24), TWO)
        == "Adding this to “good” images changes 100% of decisions."
    )
    assert effect_sentence(Effect(0.5, "erase", 0, 24), TWO).startswith(
        "Erasing this from “defective” images"
    )
    assert effect_sentence(Effect(0.5, "add", 2, 24), MANY).startswith(
        "Adding this to images that are not “pits”"
    )


def test_no_effect_is_told_apart_from_no_trial():
    assert effect_sentence(Effect(0.0, "add", 0, 8), TWO) == "Adding or erasing this changed no decision."
    assert effect_sentence(Effect(0.0, "add", 0, 0), TWO) == "This is too rare to try out."


def test_shares_start_with_the_largest_and_sum_up_many_classes():
    assert seen_sentence([0.0, 1.0], TWO) == "Seen in 100% of “good” images, 0% of “defective” ones."
    assert seen_sentence([0.1, 0.9, 0.3, 0.05], MANY) == (
        "Seen in 90% of “patches” images, 30% of “pits” ones, and at most 10% of any other class."
    )


def test_a_rare_concept_is_counted_in_photos():
    assert counted_sentence([1], TWO) == "Seen in 1 photo, labelled “good”."
    assert counted_sentence([1, 0, 0], TWO) == "Seen in 3 photos: 2 “defective” and 1 “good”."


def test_a_few_is_never_rounded_to_none_nor_nearly_all_to_all():
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]


def test_a_rating_that_will_change_nothing_says_so_but_a_flag_always_acts():
    assert "change nothing" in outcome_sentence(0.75, importance=0.4)
    assert "lean on this less" in outcome_sentence(0.5, importance=0.9)
    assert "ignore" in outcome_sentence(0.25, importance=0.01)


def test_an_effect_says_how_sure_it_is_and_a_guess_says_that_it_is_one():
    assert basis(Effect(0.5, "add", 0, 24, 0.3, 0.7)).endswith("in 24 tries; very likely 30% to 70%")
    assert basis(Effect(0.5, "add", 0, 1)) == "of decisions changed, in 1 try"
    assert basis(Effect(0.5, "compare", 0, 1, 0.0, 0.7)).startswith("a guess")
