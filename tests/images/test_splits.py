from collections import Counter, defaultdict

from hypothesis import given
from hypothesis import strategies as st

from conceptloop.images.entries import Entry
from conceptloop.images.sources import File
from conceptloop.images.splits import Earlier, divide, empty_cells
from conceptloop.thresholds import FEWEST


def entry(path, label, split=None, group=None):
    return Entry(File(str(path), 0, bytes), label, split, group)


def distinct(entries):
    return [each.file.path for each in entries]


def test_missing_splits_are_drawn_class_by_class():
    entries = [entry(number, "rare" if number < 20 else "common") for number in range(220)]
    splits = divide(entries, distinct(entries)).splits
    counts = Counter((entries[at].label, split) for at, split in splits.items())
    assert [counts["rare", split] for split in ("train", "val", "test")] == [13, 3, 4]
    assert [counts["common", split] for split in ("train", "val", "test")] == [130, 30, 40]


def test_a_small_class_gives_the_check_enough_images_if_it_can_spare_them():
    for total in range(75, 151):
        entries = [entry(number, "a") for number in range(total)]
        assert Counter(divide(entries, distinct(entries)).splits.values())["test"] == FEWEST


def test_three_images_are_enough_for_every_split():
    entries = [entry(number, "a") for number in range(3)]
    assert set(divide(entries, distinct(entries)).splits.values()) == {"train", "val", "test"}


def test_the_draw_depends_on_content_and_not_on_names_or_order():
    hashes = [str(number) for number in range(50)]
    one = divide([entry(f"a/{digest}", "a") for digest in hashes], hashes).splits
    other = divide([entry(f"x{at}", "a") for at in range(50)], hashes[::-1]).splits
    assert one == {49 - at: split for at, split in other.items()}


def test_given_splits_stay_and_the_missing_one_comes_out_of_training():
    entries = [entry(number, "a", "train" if number < 40 else "test") for number in range(50)]
    division = divide(entries, distinct(entries))
    assert Counter(division.splits[at] for at in range(40)) == {"train": 34, "val": 6}
    assert {division.splits[at] for at in range(40, 50)} == {"test"}
    assert division.notes == ["The validation images were drawn from the training images, class by class."]


def test_a_set_that_is_all_test_images_still_gives_some_to_train_on():
    entries = [entry(number, "a", "test") for number in range(20)]
    assert Counter(divide(entries, distinct(entries)).splits.values()) == {"train": 13, "val": 3, "test": 4}


def test_copies_across_splits_and_classes_are_listed():
    entries = [
        entry("test/a/1", "a", "test"),
        entry("train/a/1", "a", "train"),
        entry("train/a/2", "a", "train"),
        entry("train/b/2", "b", "train"),
    ]
    division = divide(entries, ["one", "one", "two", "two"])
    assert division.splits == {1: "train"}
    assert {each.file: each.kind for each in division.skipped} == {
        "test/a/1": "duplicate",
        "train/a/2": "conflict",
        "train/b/2": "conflict",
    }
    assert "“train/b/2”" in division.skipped[1].reason


rows = st.tuples(
    st.integers(0, 25),
    st.sampled_from("aab"),
    st.sampled_from([None, None, "train", "val", "test"]),
    st.sampled_from([None, None, None, "p", "q", "r", "s"]),
)


@given(st.lists(rows, max_size=40))
def test_no_copy_and_no_group_lies_on_both_sides_and_every_file_is_accounted_for(found):
    entries = [entry(at, *row[1:]) for at, row in enumerate(found)]
    division = divide(entries, [str(row[0]) for row in found])
    sides = defaultdict(set)
    for at, split in division.splits.items():
        sides[found[at][0]].add((split, found[at][1]))
        if group := found[at][3]:
            sides[group].add(split)
    assert all(len(splits) == 1 for splits in sides.values())
    assert sorted([*division.splits, *(int(each.file) for each in division.skipped)]) == list(
        range(len(found))
    )


def test_no_draw_parts_near_copies_but_given_splits_do():
    near = [(number, number + 1) for number in range(0, 200, 2)]
    entries = [entry(number, "a") for number in range(200)]
    splits = divide(entries, distinct(entries), near=near).splits
    assert all(splits[one] == splits[other] for one, other in near)
    assert Counter(splits.values()) == {"train": 130, "val": 30, "test": 40}
    entries = [entry(0, "a", "val"), entry(1, "a", "test"), entry(2, "a"), entry(3, "a", "train")]
    assert divide(entries, distinct(entries), near=[(0, 1), (1, 2)]).splits == {
        0: "val",
        1: "test",
        2: "test",
        3: "train",
    }


def test_a_challenge_photo_stays_one_whatever_its_group():
    entries = [entry(0, "a", "train", "p"), entry(1, "a", "challenge", "p"), entry(2, "a", "challenge", "q")]
    splits = divide(entries, distinct(entries), Earlier({}, {"q": "train"})).splits
    assert splits == {0: "train", 1: "challenge", 2: "challenge"}


def test_more_photos_follow_their_group_and_repeat_nothing():
    entries = [entry("new", "a", "train", "p"), entry("again", "a")]
    division = divide(entries, ["new", "old"], Earlier({"old": "a/first"}, {"p": "test"}))
    assert division.splits == {0: "test"}
    assert [each.reason for each in division.skipped] == ["is already in the project, as “a/first”"]


def test_a_class_that_a_split_lacks_is_named():
    counts = {"train": [5, 5, 5], "val": [1, 1, 1], "test": [2, 0, 2]}
    assert empty_cells("abc", counts) == ["“b” has no test images."]
