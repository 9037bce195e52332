import copy
from collections import Counter

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy import ndimage
from torch import nn

from benchmarks.planting import timestamp
from conceptloop.concepts import eclad
from conceptloop.concepts.descriptors import Descriptors, draw_points, read_maps
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.effect import illustrate
from conceptloop.concepts.extraction import describe, extract, scan
from conceptloop.concepts.halos import _is_plain
from conceptloop.concepts.layers import PIXELS, find_layers
from conceptloop.concepts.refine import point, split
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.tighten import tighten, trim
from conceptloop.errors import Refusal
from conceptloop.reliance.census import Census
from conceptloop.reliance.edits import grow
from conceptloop.reliance.importance import relevance
from conceptloop.runtime.data import Dataset, load
from conceptloop.synthetic import draw_part
from tests.method.tiny import MARK, PINHOLES, REST, block, parts, same, tiny, weights, wrap


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


def masks_of(segmenter, model, data):
    return np.concatenate(list(segmenter.masks(model, data)))


def test_the_mark_comes_first_and_fits_closely(marked, found):
    value, first = next(iter(found.findings.items()))
    truth = marked[0].masks == MARK
    assert overlap(found.masks == value, truth) > 0.7
    assert first.effect.value > 0.9
    assert first.share == [1.0, 0.0]
    effects = [finding.effect.value for finding in found.findings.values()]
    assert effects == sorted(effects, reverse=True)


def test_a_mark_on_one_picture_in_twenty_gets_its_own_concept():
    model, data = tiny(), parts(200, marked=(0.1, 0))
    masks, truth = masks_of(fit_concepts(model, data).segmenter, model, data), data.masks == MARK
    assert overlap(masks == np.bincount(masks[truth]).argmax(), truth) > 0.7


def test_more_pictures_cost_one_forward_pass_each_and_importance_stays_close(teacher, monkeypatch):
    monkeypatch.setattr(eclad, "FITTED", 100)
    model, data, passes = copy.deepcopy(teacher), parts(300), Counter()
    model.register_forward_pre_hook(lambda _, given: passes.update({given[0].requires_grad: len(given[0])}))
    fit = fit_concepts(model, data)
    assert passes.pop(True) == 100
    passes.clear()
    found = scan(model, data, fit)
    assert passes[True] == 0
    assert 300 <= passes[False] < 310  # and the probes of `fast_passes`
    of_all, _ = relevance(model, data.with_masks(found.masks))
    assert found.relevance == pytest.approx(of_all, abs=0.1 * max(of_all.values()))


def test_examples_show_the_concept_inside_their_box(found):
    value, first = next(iter(found.findings.items()))
    assert {example.kind for example in first.examples} == {"typical", "borderline"}
    for example in first.examples:
        left, top, right, bottom = (round(48 * edge) for edge in example.box)
        assert (found.masks[example.row, top:bottom, left:right] == value).any()


def test_before_and_after_pictures_show_a_changed_decision(teacher, marked, found):
    value, first = next(iter(found.findings.items()))
    pair = illustrate(teacher, marked[0].with_masks(found.masks), {value: first})[value][0]
    assert pair.predicted_before != pair.predicted_after
    assert 0 < (pair.before != pair.after).any(2).mean() < 0.2


@pytest.mark.parametrize("count", [1, 4, 9])
def test_a_number_of_concepts_that_was_asked_for_is_kept(teacher, count):
    assert fit_concepts(teacher, parts(24), count=count).segmenter.count == count


def test_a_concept_with_no_pixels_scores_zero(teacher):
    finding = describe(teacher, parts(12), [77], top_relevance=1.0)[77]
    assert (finding.importance, finding.effect.value, finding.examples) == (0, 0, [])


def test_blank_pictures_and_a_head_of_zeros_extract_without_nan():
    model = tiny()
    torch.nn.init.zeros_(model.network[-1].weight)
    found = extract(model, Dataset(np.zeros((6, 32, 32, 3), np.uint8), np.arange(6) % 2))
    assert {(finding.importance, finding.effect.value) for finding in found.findings.values()} == {(0, 0)}


def test_in_place_relu_train_mode_and_frozen_weights_change_nothing():
    data, layers = parts(12), ["0.1", "1.1", "2.1"]  # each is followed by its ReLU
    plain, awkward = tiny(), tiny(inplace=True).train().requires_grad_(False)
    before = weights(awkward)
    expected, masks = (
        masks_of(fit_concepts(m, data, layers=layers).segmenter, m, data) for m in (plain, awkward)
    )
    assert np.array_equal(masks, expected)
    assert same(before, weights(awkward))
    assert awkward.training


def test_a_module_called_twice_gives_the_concepts_of_two_modules():
    torch.manual_seed(0)
    first, shared, head = (
        block(3, 8, 1),
        block(8, 8, 2),
        [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2)],
    )
    twice = wrap(nn.Sequential(first, shared, shared, *head))
    apart = wrap(nn.Sequential(first, shared, copy.deepcopy(shared), *head))
    data = parts(12)
    assert find_layers(twice, data.size) == ["0", "1", "1@2"]
    assert np.array_equal(*(masks_of(fit_concepts(m, data).segmenter, m, data) for m in (twice, apart)))


def test_a_module_that_calls_view_and_oblong_pictures_work():
    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.features, self.head = nn.Sequential(block(1, 4, 2), block(4, 4, 2)), nn.Linear(4 * 6 * 10, 1)

        def forward(self, x):
            return self.head(self.features(x).view(len(x), -1))[:, 0]

    whole = parts(12, size=40)
    found = extract(wrap(Viewing(), channels=1), Dataset(whole.pictures[:, :24], whole.labels))
    assert found.masks.shape == (12, 24, 40)
    assert {len(finding.share) for finding in found.findings.values()} == {2}


def test_a_network_without_maps_is_refused():
    with pytest.raises(Refusal, match="no inner feature maps"):
        find_layers(wrap(nn.Sequential(nn.Flatten(), nn.Linear(3 * 48 * 48, 2))), (48, 48))


def test_a_blob_around_grey_digits_is_tightened_and_a_tight_cluster_left_alone(teacher):
    rng, generator, layers = np.random.default_rng(0), torch.Generator().manual_seed(0), [PIXELS, "0", "1"]
    stamped = [timestamp(rng.integers(80, 110, (128, 128, 1), np.uint8).repeat(3, 2), rng) for _ in range(6)]
    data = Dataset(
        np.stack([picture for picture, _ in stamped]), np.zeros(6), np.stack([mask for _, mask in stamped])
    )
    pictures, _, truth = load(data, np.arange(6), teacher.device)
    maps = read_maps(teacher, layers, pictures)
    descriptors = Descriptors.standardise(layers, [draw_points(maps, torch.ones_like(truth), 200, generator)])
    loose = torch.from_numpy(ndimage.binary_dilation(truth, np.ones((1, 1, 7, 7))))
    detector = tighten(pictures, maps, loose, descriptors, generator)
    assert overlap(loose, truth) < 0.5
    assert overlap((detector.label_maps(maps, data.size) > 0) & loose, truth) > 0.7
    assert tighten(pictures, maps, truth, descriptors, generator) is None
    assert trim(pictures, maps, loose, descriptors, generator) is None


def test_a_rim_of_one_pixel_is_trimmed_off_a_mark(teacher):
    generator, layers = torch.Generator().manual_seed(0), [PIXELS, "0"]
    pictures, _, masks = load(parts(6, marked=(1, 1), size=96), np.arange(6), teacher.device)
    maps, truth = read_maps(teacher, layers, pictures), masks == MARK
    descriptors = Descriptors.standardise(layers, [draw_points(maps, torch.ones_like(truth), 200, generator)])
    detector = trim(pictures, maps, grow(truth, 1), descriptors, generator)
    everywhere = descriptors.nearest(descriptors.points[:1], torch.ones(1))
    assert overlap(everywhere.trimmed(detector, 1).label_maps(maps, (96, 96)) == 1, truth) > 0.85


@pytest.mark.parametrize(("border", "plain"), [(0.5, True), (0.9, False)])
def test_the_white_border_of_a_sticker_is_no_halo(border, plain):
    pictures, masks = torch.full((1, 3, 48, 48), 0.5), torch.zeros(1, 1, 48, 48)
    pictures[..., 18:30, 18:30], masks[..., 18:30, 18:30] = border, 2
    pictures[..., 21:27, 21:27], masks[..., 21:27, 21:27] = 0.0, 1
    assert _is_plain(pictures, masks == 1, masks == 2) is plain


def test_splitting_parts_a_mark_from_pinholes(teacher):
    data = parts(40)
    mixed = data.masks != REST
    masks = masks_of(split(teacher, data.with_masks(mixed.astype(np.uint8)), 1), teacher, data)
    on_mark = np.bincount(masks[data.masks == MARK]).argmax()
    assert (masks[data.masks == MARK] == on_mark).mean() > 0.8
    assert (masks[data.masks == PINHOLES] != on_mark).mean() > 0.9


def test_three_sloppy_strokes_find_the_mark_everywhere(teacher):
    data = parts(200, seed=5, marked=(0.5, 0.5))
    carriers = (data.masks == MARK).any((1, 2))
    marks = {
        row: ndimage.binary_dilation(data.masks[row] == MARK).astype(np.int8)
        for row in np.flatnonzero(carriers)[:3]
    }
    found = Census.of(data.with_masks(masks_of(point(teacher, data, marks), teacher, data))).carriers([1])
    assert found[carriers].mean() >= 0.95
    assert found[~carriers].mean() <= 0.02


def test_a_plain_backdrop_is_one_exact_concept_and_no_mark(teacher):
    drawn = [draw_part(number, size=48, defective=False, marked=False) for number in range(60)]
    truth = np.stack([~part.ring & (number % 2 == 0) for number, part in enumerate(drawn)])
    pictures = np.stack([part.picture for part in drawn])
    pictures[truth] = 20, 60, 200
    data = Dataset(pictures, np.arange(60) % 2)
    fit = fit_concepts(teacher, data)
    masks = masks_of(fit.segmenter, teacher, data)
    backdrop = np.bincount(masks[truth]).argmax()
    assert overlap(masks == backdrop, truth) > 0.95
    assert backdrop not in fit.marks


def test_a_segmenter_stored_before_regions_gives_its_masks(teacher):
    data, names = parts(4), torch.tensor(list(b'["@pixels"]'), dtype=torch.uint8)
    tensors = {
        "layers": names,
        "weights.0": torch.tensor([[0.0, 0, 0], [0, 1, 0]]),  # red minus green
        "bias": torch.tensor([0, -0.301]),
        "values": torch.tensor([4, 7], dtype=torch.uint8),
        "within": torch.tensor([], dtype=torch.uint8),
    }
    red = data.pictures[..., 0].astype(int) - data.pictures[..., 1] > 0.301 * 255
    stored = Segmenter.from_bytes(safetensors.torch.save(tensors))
    assert red.any() and np.array_equal(masks_of(stored, teacher, data), np.where(red, 7, 4))
