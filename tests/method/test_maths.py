import copy
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from benchmarks import dense
from conceptloop.concepts.descriptors import read_maps, read_points
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.extraction import scan
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.ratings.ias import ias
from conceptloop.reliance.importance import importance, spread
from conceptloop.repair.penalty import core_term
from conceptloop.repair.second_order import twice_differentiable
from conceptloop.runtime import passes
from conceptloop.runtime.data import load
from tests.method.tiny import MARK, PINHOLES, parts, tiny

LAYERS = ["0", "1", "2"]


def literal_g(y):
    ones = torch.ones_like(y)
    return torch.linalg.norm(torch.outer(y, ones) - torch.outer(ones, y))


def test_fast_masks_and_relevance_equal_the_dense_ones(teacher, monkeypatch):
    monkeypatch.setattr(passes, "has_bfloat16", lambda _: False)
    data = parts(8)
    scaler, centroids, masks, relevance = dense.dense_eclad(teacher, data, LAYERS, 6)
    segmenter = dense.as_segmenter(teacher, data, LAYERS, scaler, centroids)
    found = scan(teacher, data, replace(fit_concepts(teacher, data), segmenter=segmenter))
    assert len(np.unique(masks)) > 3
    assert np.array_equal(found.masks, masks)
    assert found.relevance == pytest.approx({v: relevance[v - 1] for v in np.unique(masks)}, rel=1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(16, 70), st.integers(16, 70), st.lists(st.integers(1, 33), min_size=1, max_size=6))
def test_labels_are_those_of_plainly_upsampled_scores_at_any_size_and_strides(height, width, strides):
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, -(-height // stride), -(-width // stride)).double() for stride in strides]
    weights, bias = [torch.randn(5, 3).double() for _ in maps], torch.randn(5).double()
    segmenter = Segmenter([""] * len(maps), weights, bias, torch.arange(5).byte(), [])
    stacked = torch.cat([nn.functional.interpolate(own, (height, width), mode="bilinear") for own in maps], 1)
    expected = (stacked.movedim(1, -1) @ torch.cat(weights, 1).T + bias).argmax(-1)
    assert torch.equal(segmenter.label_maps(dict(enumerate(maps)), (height, width))[:, 0].long(), expected)


def test_importance_in_bfloat16_is_close_to_that_in_float32(teacher, marked, found, monkeypatch):
    data, scores = marked[0].with_masks(found.masks).sample(48), []
    for reduced in (True, False):
        monkeypatch.setattr(passes, "has_bfloat16", lambda _, reduced=reduced: reduced)
        scores.append(importance(teacher, data))
    assert scores[0] != scores[1]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_sampled_descriptors_equal_the_dense_ones(teacher):
    picture = load(parts(1), np.arange(1), teacher.device).pictures
    points = torch.tensor([[0, 47, 500, 1234, 48 * 48 - 1]])
    read = torch.cat(read_points(read_maps(teacher, LAYERS, picture), points, (48, 48)), 1)
    assert np.allclose(read, dense.descriptors(teacher, LAYERS, picture)[points[0]], atol=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(-50, 50), min_size=2, max_size=12))
def test_spread_is_the_papers_g(values):
    logits = torch.tensor(values, dtype=torch.float64)
    assert float(spread(logits[None])) == pytest.approx(float(literal_g(logits)), abs=1e-9)


def test_core_term_and_its_gradient_equal_equation_one():
    model = tiny(outputs=3).double()
    model.outputs = lambda pictures: model.network(pictures)
    pictures, _, masks = load(parts(4, size=24), np.arange(4), model.device)
    pictures, rated = pictures.double(), {MARK: 1.0, PINHOLES: 0.5}
    literal = 0
    for picture, own in zip(pictures, masks, strict=True):
        x = picture[None].clone().requires_grad_()
        (gradient,) = torch.autograd.grad(literal_g(model(x)[0]), x, create_graph=True)
        for value, weight in rated.items():
            if (mask := (own == value).double()).any():
                literal = literal + weight * (gradient * mask).norm() / mask.norm() / len(pictures)
    term, _ = core_term(model, pictures, masks, torch.tensor([0, 1.0, 0.5, 0]))
    assert literal > 0
    assert torch.isclose(term, literal)
    kernels = [parameter for parameter in model.parameters() if parameter.dim() > 1]
    for ours, theirs in zip(*(torch.autograd.grad(loss, kernels) for loss in (term, literal)), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-10)


@pytest.mark.parametrize(
    ("mark", "halo", "gain"), [(0.10, 0.00, 0.67), (0.04, 0.00, 0.70), (0.12, 0.51, 0.405)]
)
def test_ias_gives_the_papers_table_1(mark, halo, gain):
    ratings = {2: 0.0, 3: 0.0}
    before = ias({1: 0.81, 2: 0.44, 3: 1.0}, ratings)
    assert before == pytest.approx(0.72)
    assert before - ias({1: 1.0, 2: mark, 3: halo}, ratings) == pytest.approx(gain)


def test_ias_needs_a_rating_and_scores_an_empty_concept_zero():
    assert ias({1: 1.0}, {}) is None
    assert ias({1: 1.0}, {9: 0.25}) == 0.25


def test_a_head_of_zeros_and_an_empty_mask_give_zero_and_finite_gradients():
    model, data = tiny(), parts(4)
    for parameter in model.network[-1].parameters():
        torch.nn.init.zeros_(parameter)
    assert set(importance(model, data).values()) == {0.0}
    pictures, _, masks = load(data, np.arange(4), model.device)
    term, logits = core_term(model, pictures, masks, torch.ones(9))
    (term + logits.sum()).backward()
    assert term == 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_a_stored_segmenter_gives_the_same_masks(teacher, marked, found):
    stored = Segmenter.from_bytes(found.segmenter.to_bytes())
    assert np.array_equal(np.concatenate(list(stored.masks(teacher, marked[0]))), found.masks)


def assert_same_derivatives(network, side=9):
    """The gradient to the input, a penalty's gradients to the weights, and the running statistics."""
    x = torch.randn(3, 6, side, 9, dtype=torch.float64, requires_grad=True)
    scores = torch.randn_like(copy.deepcopy(network).double()(x))

    def derivatives(context):
        own = copy.deepcopy(network).double()
        with context:
            y = (own(x) * scores).tanh().sum()
        (gradient,) = torch.autograd.grad(y, x, create_graph=True)
        to_weights = torch.autograd.grad(y + gradient.square().sum(), list(own.parameters()))
        return gradient, *to_weights, *own.buffers()

    for ours, theirs in zip(derivatives(twice_differentiable()), derivatives(nullcontext()), strict=True):
        assert torch.allclose(ours, theirs)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*(st.integers(1, 3) for _ in range(5)), st.integers(8, 13), st.booleans())
def test_the_fast_convolution_has_pytorchs_second_derivative(
    kernel, stride, padding, dilation, groups, side, bias
):
    torch.manual_seed(0)
    assert_same_derivatives(nn.Conv2d(6, 6, kernel, stride, padding - 1, dilation, groups, bias), side)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    *(st.booleans() for _ in range(6)),
    st.sampled_from([None, 1, 2]),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_the_fast_norm_relu_and_pool_have_pytorchs_second_derivative(
    training, affine, tracked, in_place, padded, ceil_mode, stride, layout
):
    torch.manual_seed(0)
    norms = [nn.BatchNorm2d(6, affine=affine, track_running_stats=tracked) for _ in range(2)]
    for norm in norms if affine else ():
        nn.init.normal_(norm.weight)
        nn.init.zeros_(norm.weight[0])  # as timm starts a residual block
    pool = nn.MaxPool2d(3, stride, int(padded), ceil_mode=ceil_mode)
    network = nn.Sequential(
        nn.Conv2d(6, 6, 3), norms[0], nn.ReLU(in_place), pool, nn.Conv2d(6, 6, 1), norms[1]
    )
    assert_same_derivatives(network.train(training).to(memory_format=layout))
