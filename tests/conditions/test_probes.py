"""Each probe is planted with Pillow on drawn parts, at a level that it is not told."""

from functools import cache

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from benchmarks.conditions_planting import PLANTS, planted
from conceptloop.conditions.cells import cells
from conceptloop.conditions.condition import Condition
from conceptloop.conditions.differences import probe_conditions
from conceptloop.conditions.moving import movable, moved
from conceptloop.conditions.probes import PROBES
from conceptloop.conditions.varying import Variation
from conceptloop.runtime.data import Dataset, load
from conceptloop.synthetic import draw_parts

CPU = torch.device("cpu")
COUNT = 64
ONE_EACH = ["darker", "flat", "warm", "blur", "grain", "jpeg", "margin"]


@cache
def parts():
    return draw_parts(COUNT, size=64, marked=(0, 0)).pictures


@cache
def case(plants, classes=2):
    """The last class has the plants. The classes come in blocks, as in a folder."""
    labels = np.arange(COUNT) * classes // COUNT
    last = (labels == classes - 1)[:, None, None, None]
    data = Dataset(np.where(last, planted(parts(), plants), parts()), labels)
    return data, {condition.probe: condition for condition, _ in probe_conditions(data, 300, classes, CPU)}


def everything(data):
    return load(data, np.arange(len(data)), CPU).pictures


def level(condition, pictures):
    probe = PROBES[condition.probe]
    return probe.levels(probe.measure(pictures))[:, condition.aspect].numpy()


# A crop that cuts the part's outline off hardly moves the remaining edges outwards: see docs/conditions.md.
@pytest.mark.parametrize("plant", [plant for plant in PLANTS if plant != "closer"])
def test_a_planted_condition_is_named_before_its_side_effects(plant):
    assert next(iter(case(plant)[1])) == PLANTS[plant][0]


@pytest.mark.parametrize("plants", ["margin+grain", "darker+blur", "warm+jpeg"])
def test_two_conditions_at_once_are_both_found(plants):
    assert {PLANTS[name][0] for name in plants.split("+")} <= case(plants)[1].keys()


@pytest.mark.parametrize("seed", range(5))
def test_classes_that_are_drawn_by_lot_differ_in_nothing(seed):
    mixed = np.concatenate([case(plant)[0].pictures[16:48] for plant in ("margin", "darker", "grain")])
    labels = np.random.default_rng(seed).permutation(len(mixed)) % 2
    assert probe_conditions(Dataset(mixed, labels), 300, 2, CPU) == []


@pytest.mark.parametrize("plant", [*ONE_EACH, "jpeg-resized", "further"])
def test_a_move_reaches_the_other_class_and_its_control_stays(plant):
    data, found = case(plant)
    condition, pictures, plain = found[PLANTS[plant][0]], everything(data), data.labels == 0
    edited, control = moved(condition, pictures, data.labels, np.random.default_rng(0))
    start, end = (level(condition, pictures[rows]).mean() for rows in (plain, ~plain))
    way = [(level(condition, each[plain]).mean() - start) / (end - start) for each in (edited, control)]
    assert way == pytest.approx([1, 0], abs=0.25)


@pytest.mark.parametrize("plant", ["blur", "grain", "jpeg"])
def test_what_a_photo_has_lost_is_not_made_up(plant):
    data, found = case(plant)
    condition, pictures, lossy = found[PLANTS[plant][0]], everything(data), data.labels == 1
    assert condition.one_way
    assert (movable(condition, data.labels) == ~lossy).all()
    for each in moved(condition, pictures, data.labels, np.random.default_rng(0)):
        assert torch.equal(each[lossy], pictures[lossy])


@pytest.mark.parametrize("plants", [*ONE_EACH, "margin+grain", "darker+blur"])
def test_after_varying_the_level_no_longer_tells_the_class(plants):
    data, found = case(plants)
    flagged = [found[PLANTS[name][0]] for name in plants.split("+")]
    torch.manual_seed(0)
    variation = Variation(flagged, data, CPU)
    varied = torch.cat([variation(part) for part in everything(data).split(16)])  # of one class each

    def told(condition, pictures):
        plain, marked = level(condition, pictures).reshape(2, -1)
        return abs((plain[:, None] < marked).mean() - (plain[:, None] > marked).mean())

    assert all(told(condition, everything(data)) > 0.9 for condition in flagged)
    assert all(told(condition, varied) < 0.4 for condition in flagged)
    assert varied.min() >= 0 and varied.max() <= 1


def test_one_blurred_class_among_many_sets_the_level_for_all():
    _, found = case("blur", classes=8)
    sharpness = found["sharpness"]
    assert (sharpness.low, movable(sharpness, np.arange(8)).tolist()) == (7, [True] * 7 + [False])


def test_a_photo_on_the_other_side_is_a_counter_example():
    data, found = case("margin")
    swapped = Dataset(data.pictures[::-1].copy(), data.labels)
    assert (cells(found["framing"], data) == data.labels).all()
    assert (cells(found["framing"], swapped) == 1 - data.labels).all()


def test_a_condition_works_as_well_after_it_was_stored():
    data, found = case("jpeg")
    adapter = TypeAdapter(Condition)
    stored = adapter.validate_json(adapter.dump_json(found["compression"]))
    assert stored == found["compression"]
    assert (cells(stored, data) == data.labels).all()


@pytest.mark.parametrize("size", [(8, 8), (9, 31), (50, 20)])
@pytest.mark.parametrize("name", PROBES)
def test_a_probe_takes_pictures_of_any_size_also_plain_ones(name, size):
    torch.manual_seed(0)
    pictures = torch.cat([torch.rand(3, 3, *size), torch.zeros(1, 3, *size), torch.ones(1, 3, *size)])
    profiles = PROBES[name].measure(pictures)
    probe = PROBES[name].fitted([pictures], profiles[0] - profiles[-1])
    for made in (probe.move(pictures, profiles, profiles.flip(0)), probe.spread(probe.even_out(pictures))):
        assert made.shape == pictures.shape and made.min() >= 0 and made.max() <= 1
    assert probe.levels(profiles).isfinite().all()


@pytest.mark.parametrize("name", PROBES)
def test_varying_reads_nothing_back_from_the_device(name):
    """A tensor on the meta device has no values, so any attempt to read one fails."""
    pictures = everything(case("margin")[0])[::8]
    probe = PROBES[name].fitted([pictures], PROBES[name].measure(pictures)[0])
    vars(probe).update({key: each.to("meta") for key, each in vars(probe).items() if torch.is_tensor(each)})
    assert probe.spread(probe.even_out(pictures.to("meta"))).shape == pictures.shape


@pytest.mark.parametrize(("plant", "probes"), [("", []), ("blur", ["sharpness"])])
def test_a_mark_is_not_shown_again_as_the_level_that_it_moves(plant, probes):
    pictures, labels = parts().copy(), np.arange(COUNT) % 2
    pictures[labels == 0] = planted(pictures[labels == 0], plant)
    masks = np.zeros(pictures.shape[:3], np.uint8)
    masks[labels == 1, 10:28, 10:28], pictures[labels == 1, 10:28, 10:28] = 1, (255, 0, 0)
    assert "colour" in [c.probe for c, _ in probe_conditions(Dataset(pictures, labels), 300, 2, CPU)]
    assert [c.probe for c, _ in probe_conditions(Dataset(pictures, labels, masks), 300, 2, CPU)] == probes


def test_a_condition_on_half_of_a_class_is_tried_at_its_full_level():
    pictures, labels = np.concatenate([parts(), parts()[:, ::-1]]), np.arange(2 * COUNT) // COUNT
    pictures[-COUNT // 2 :] = planted(pictures[-COUNT // 2 :], "margin")
    ((framing, _),) = probe_conditions(Dataset(pictures, labels), 300, 2, CPU)
    assert framing.usual[1][:4] == pytest.approx(case("margin")[1]["framing"].usual[1][:4], abs=0.01)
