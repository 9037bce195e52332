"""Which conditions are shown, with what effect, and which photos they lack."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from conceptloop.concepts.conditions import find_conditions, illustrate_conditions, rank_unlabelled
from conceptloop.conditions.cells import cells
from conceptloop.conditions.gaps import Gap, gaps
from conceptloop.conditions.offers import offers
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict
from conceptloop.synthetic import draw_parts
from tests.conditions.benches import on_benches, taught


@cache
def bench_model():
    return taught(on_benches(96)[0])


def found(model, data, val=None):
    findings = find_conditions(model, data, predict(model, data), val)
    return {finding.condition.title: finding for finding in findings.values()}


def with_columns(data, **columns):
    return replace(data, columns={name: np.array(values, object) for name, values in columns.items()})


def test_benches_are_found_without_a_table_and_their_empty_cells_are_named():
    data, light = on_benches(96)
    benches = found(bench_model(), data)["Taken alike"]
    assert benches.condition.cell_names == ["darker backdrop", "lighter backdrop"]
    assert (cells(benches.condition, data) == light).all()
    assert gaps(benches.condition.counts) == [Gap(0, 1, 0, 25), Gap(1, 0, 0, 25)]
    assert (benches.effect.value, benches.effect.tried) == (0.5, 0)  # unknown, so it is not folded away


def test_counter_examples_that_the_model_did_not_learn_from_give_the_effect():
    val, _ = on_benches(60, odd=30, seed=1)
    benches = found(bench_model(), on_benches(96)[0], val)["Taken alike"]
    assert benches.effect.tried == 30 and benches.effect.value > 0.9
    assert np.array(benches.condition.tried).tolist() == [[15, 15], [15, 15]]


def test_benches_that_do_not_go_with_the_class_are_not_shown():
    assert found(bench_model(), on_benches(96, odd=48)[0]) == {}


def test_a_column_replaces_the_group_that_it_names():
    data, light = on_benches(96)
    titles = found(bench_model(), with_columns(data, site=np.where(light, "Lyon", "Graz")))
    assert "site" in titles and "Taken alike" not in titles


def test_identifiers_and_free_text_are_no_conditions():
    data, _ = on_benches(96, odd=48)
    rows = np.arange(96)
    columns = {
        "shift": np.where(rows % 4 < 2, "day", "night"),
        "serial": [f"A{row}" for row in rows],
        "patient": [f"P{row // 5}" for row in rows],
        "note": np.where(rows < 12, np.where(rows < 6, "ok", "see log"), [f"seen at {row}" for row in rows]),
        "plant": ["Graz"] * 96,
    }
    findings = found(bench_model(), with_columns(data, **columns))
    assert list(findings) == ["shift"] and findings["shift"].effect.value == 0


class _Either(nn.Module):
    """Says 1 of a picture that is dark or reddish."""

    def forward(self, pictures):
        dark, red = 0.38 - pictures.mean((1, 2, 3)), (pictures[:, 0] - pictures[:, 2]).mean((1, 2))
        return 100 * torch.maximum(dark, red)[:, None]


def test_each_of_two_conditions_has_its_effect_and_its_pictures():
    parts = draw_parts(64, size=32, marked=(0, 0))
    pictures = parts.pictures * np.where(parts.labels[:, None, None, None], (0.7, 0.6, 0.5), 1)
    data = Dataset(pictures.astype(np.uint8), parts.labels)
    model = Classifier(_Either(), mean=[0] * 3, std=[1] * 3)
    findings = found(model, data)
    assert findings["Brightness"].effect.value > 0.9 and findings["Colour"].effect.value > 0.9
    pairs = illustrate_conditions(model, data, dict(enumerate(findings.values())))
    assert all(pair.predicted_before != pair.predicted_after for pair in pairs[0] + pairs[1])


class _Votes(nn.Module):
    """Says 1 if the picture is reddish or grainy, but needs both where its corner is dark."""

    def forward(self, pictures):
        red = (pictures[:, 0] - pictures[:, 2]).mean((1, 2)) > 0
        grainy = pictures.diff().abs()[:, :, :3].mean((1, 2, 3)) > 0.03
        return (red.float() + grainy.float() - 0.5 - (pictures[:, 1, -4:, -4:].mean((1, 2)) < 0.1).float())[
            :, None
        ]


def test_conditions_that_hold_the_decision_for_each_other_are_tried_together():
    parts, rng = draw_parts(64, size=32, marked=(0, 0)), np.random.default_rng(0)
    changed = parts.pictures * (1.15, 1, 0.85) + rng.normal(0, 15, (64, 32, 32, 1))
    pictures = np.where(parts.labels[:, None, None, None], changed.clip(0, 255), parts.pictures).astype(
        np.uint8
    )
    pictures[parts.labels == 0, -4:, -4:] = 0
    findings = found(Classifier(_Votes(), mean=[0] * 3, std=[1] * 3), Dataset(pictures, parts.labels))
    assert findings["Colour"].effect.value > 0.9 and "noise" in findings["Colour"].condition.together
    assert findings["Noise"].effect.value > 0.9 and "colour" in findings["Noise"].condition.together


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        ([[200, 0], [0, 200]], [30, 30]),
        ([[200, 10], [10, 200]], [20, 20]),
        ([[200, 21], [21, 200]], []),  # what is left of 30 after validation and the test took their share
        ([[100, 100], [100, 100]], []),
        ([[200, 4], [200, 0]], []),
        ([[200, 0], [0, 0], [0, 200]], [30, 30]),
    ],
)
def test_a_cell_lacks_photos_if_its_class_is_rare_there(counts, wanted):
    assert [gap.wanted for gap in gaps(counts)] == wanted


def test_the_missing_photos_of_a_pool_are_offered_early():
    train, light = on_benches(96, scratched=True)
    train = with_columns(train, site=np.where(light, "Lyon", "Graz"))
    site = found(bench_model(), train)["site"].condition
    pool, light = on_benches(200, odd=10, seed=2, scratched=True)
    ranked = rank_unlabelled(bench_model(), site, gaps(site.counts), train, pool)
    assert ranked.guessed.all() and (ranked.cells == light[ranked.rows]).all()
    answers = {}
    for _ in range(30):
        row = offers(ranked.chances, ranked.similarity, answers)[0]
        answers[row] = ranked.rows[row] < 10
    assert len(answers) == 30 and sum(answers.values()) >= 5  # chance finds 1.5


def test_an_answer_moves_the_photos_that_look_alike():
    similarity = np.eye(4)
    similarity[0, 3] = similarity[3, 0] = 0.9
    chances = np.array([0.4, 0.3, 0.2, 0.25])
    assert offers(chances, similarity, {}).tolist() == [0, 1, 3, 2]
    assert offers(chances, similarity, {0: True}).tolist() == [3, 1, 2]
    assert offers(chances, similarity, {0: False}).tolist() == [1, 2, 3]
