import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance import edits
from conceptloop.repair.augment import augment
from conceptloop.repair.swap import Swap
from conceptloop.runtime.data import Batch, Dataset, balanced_rows, load, sample_rows
from tests.method.tiny import FLAG_MARK, MARK, PINHOLES, REST, parts

CPU = torch.device("cpu")
quick = settings(max_examples=25, deadline=None, derandomize=True)
sides, seeds = st.integers(2, 40), st.integers(0, 1000)


def swapped(data, guidance, pasted):
    swap, rows = Swap(Plan.of(data, guidance), data, CPU), np.arange(len(data))
    batch, donors = (
        load(data, rows, CPU),
        load(data, swap.draw_donors(len(rows), np.random.default_rng(0)), CPU),
    )
    return batch, swap(batch, donors, pasted=pasted)


def is_red(pictures):
    return (pictures[:, 0] - pictures[:, 1]).amax((1, 2)) > 0.2


@quick
@given(sides, sides, seeds, st.floats(0, 1))
def test_a_fill_keeps_what_is_known_and_forgets_the_rest(height, width, seed, share):
    generator = torch.Generator().manual_seed(seed)
    pictures, other = torch.rand(2, 2, 3, height, width, generator=generator)
    holes = torch.rand(2, 1, height, width, generator=generator) < share
    filled = edits.fill(pictures, holes)
    assert torch.equal(filled * ~holes, pictures * ~holes)
    assert torch.allclose(filled, edits.fill(torch.where(holes, other, pictures), holes), atol=1e-6)
    assert 0 <= filled.min() <= filled.max() <= 1 + 1e-5


@quick
@given(sides, sides, seeds, st.integers(1, 4))
def test_growing_is_dilation_by_a_square(height, width, seed, pixels):
    region = torch.rand(1, 1, height, width, generator=torch.Generator().manual_seed(seed)) < 0.05
    expected = ndimage.binary_dilation(region, np.ones((1, 1, 3, 3)), iterations=pixels)
    assert np.array_equal(edits.grow(region, pixels), expected)


@quick
@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(1, 80))
def test_samples_are_as_even_as_the_classes_allow(labels, count):
    labels = np.array(labels)
    rows = sample_rows(labels, count)
    assert len(set(rows)) == min(count, len(labels))
    taken, there = np.bincount(labels[rows], minlength=5), np.bincount(labels, minlength=5)
    assert ((taken == there) | (taken >= taken.max() - 1)).all()
    drawn = labels[balanced_rows(labels, 60, np.random.default_rng(count))]
    assert len(set(np.unique(drawn, return_counts=True)[1])) == 1


def test_completing_takes_in_the_corners_that_a_mask_missed_but_stops_at_an_edge():
    pictures, region = torch.zeros(1, 3, 80, 80), torch.zeros(1, 1, 80, 80, dtype=torch.bool)
    pictures[..., 30:40, 30:40], region[..., 33:37, 33:37] = 1, True
    assert torch.equal(edits.complete(pictures, region), edits.grow(pictures[:, :1] > 0, 1))


def test_after_the_swap_neither_the_mark_nor_an_edit_tells_the_label():
    before, after = swapped(parts(200), FLAG_MARK, pasted=100)
    assert torch.equal(is_red(before.pictures), before.labels == 0)
    assert torch.equal(is_red(after.pictures), torch.arange(200) < 100)
    assert torch.equal((after.masks == MARK).flatten(1).any(1), torch.arange(200) < 100)
    edited = (before.pictures != after.pictures).any(1).float().mean((1, 2))
    assert float(edited[before.labels == 0].mean()) == pytest.approx(
        float(edited[before.labels == 1].mean()), rel=0.15
    )


def test_a_concept_called_fine_is_never_touched():
    data = parts(100)
    for fine, kept in (([PINHOLES], True), ([], False)):
        before, after = swapped(data, Guidance({MARK: 0.0}, fine=fine), pasted=100)
        pinholes = (before.masks == PINHOLES) & ~edits.grow(before.masks == MARK, 1)
        assert (not ((before.pictures != after.pictures) & pinholes).any()) is kept


def test_calling_everything_else_fine_leaves_no_edge_of_the_mark_behind():
    data = parts(60)
    marks = data.masks == MARK
    data.masks[ndimage.binary_dilation(marks, np.ones((1, 3, 3))) & ~marks] = 9
    before, after = swapped(data, Guidance({MARK: 0.0}, fine=[9, PINHOLES, REST]), pasted=0)
    assert is_red(before.pictures * (before.masks == 9)).any()
    assert not is_red(after.pictures).any()


def test_a_halo_is_cut_out_only_if_its_core_is_not():
    assert Guidance({1: 0.0, 2: 0.25, 3: 0.5}, halos={2: 1}).to_cut == [1]
    assert Guidance({2: 0.0}, halos={2: 1}).to_cut == [2]


def test_a_flag_is_edited_by_its_size():
    data = parts(20)
    frame, half, whole = np.full((3, *data.masks.shape), 9, np.uint8)
    frame[:, 2:-2, 2:-2], half[:, 24:] = 0, 0

    def planned(masks, concept):
        plan = Plan.of(data.with_masks(masks), Guidance({concept: 0.0}))
        return plan.marks, plan.surroundings, plan.look

    assert planned(data.masks, MARK) == ([[MARK]], [], False)
    assert planned(frame, 9) == ([[9]], [], False)
    assert planned(half, 9) == ([], [9], False)
    assert planned(data.masks, REST) == ([], [REST], False)
    assert planned(whole, 9) == ([], [9], True)
    assert planned(data.masks, 77) == ([], [], False)


@pytest.mark.parametrize("rows", [20, 48], ids=["region", "look"])
def test_a_large_concept_no_longer_tells_the_label_by_its_colour(rows):
    drawn = parts(200, marked=(0, 0))
    pictures, masks = drawn.pictures.copy(), np.full_like(drawn.masks, REST)
    pictures[drawn.labels == 0, :rows, :, 2] //= 2
    masks[drawn.labels == 0, :rows] = 9
    before, after = swapped(Dataset(pictures, drawn.labels, masks), Guidance({9: 0.0}), pasted=100)

    def told(batch):
        yellow = (batch.pictures[:, 0] - batch.pictures[:, 2])[:, :rows].mean((1, 2)) > 0.05
        return float((yellow == (batch.labels == 0)).float().mean())

    assert told(before) == 1
    assert 0.4 < told(after) < 0.6


@pytest.mark.parametrize("flips", [False, True])
def test_masks_move_with_their_pictures_and_nothing_flips_unless_allowed(flips):
    torch.manual_seed(0)
    pictures = torch.zeros(64, 3, 40, 40)
    pictures[:, :, 8:16, 6:14] = 1
    moved = augment(Batch(pictures, torch.zeros(64), pictures[:, :1].byte()), flips=flips)
    assert ((moved.pictures[:, :1] > 0.5) != (moved.masks > 0)).float().mean() < 0.003
    assert bool(moved.masks[..., 22:].any()) is flips
    assert torch.allclose(moved.pictures[::4], moved.pictures[::4].round(), atol=1e-4)  # these stay sharp
