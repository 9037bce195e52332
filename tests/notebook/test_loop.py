import copy
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import conceptloop
from conceptloop import Refusal
from conceptloop.notebook.feeding import Feed
from conceptloop.progress import silent
from conceptloop.synthetic import draw_parts
from tests.method.tiny import same, tiny, weights

PARTS = draw_parts(24, size=32)
PLAIN, LABELS = torch.from_numpy(PARTS.pictures).permute(0, 3, 1, 2) / 255, torch.from_numpy(PARTS.labels)
NORMALISED = TensorDataset((PLAIN - 0.5) / 0.25, LABELS)
FED = {"mean": 0.5, "std": 0.25}


@pytest.fixture(scope="module")
def example():
    """The names that the manual's example leaves behind."""
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    before, rest = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1].split("review = ", 1)
    exec(before, names := {})
    names["weights"] = weights(names["model"])
    exec(f"review = {rest}", names)
    return names


def worst_group(model):
    right = []
    for share in (0, 1):
        drawn = draw_parts(120, size=48, seed=9, marked=(share, share))
        pictures = torch.from_numpy(drawn.pictures).permute(0, 3, 1, 2) / 255
        said = copy.deepcopy(model).eval()((pictures - 0.5) / 0.25).argmax(1).numpy()
        right += [(said == label)[drawn.labels == label].mean() for label in (0, 1)]
    return min(right)


def test_the_manuals_example_repairs_its_model(example):
    result = example["result"]
    assert worst_group(example["model"]) < 0.2
    assert worst_group(result.model) > 0.9
    assert (result.verdict, result.concepts) == ("fixed", {example["mark"].id: "gone"})
    assert result.ias_after < result.ias_before


def test_the_users_module_is_never_changed(example):
    model = example["model"]
    assert same(example["weights"], weights(model))
    assert model.training and example["result"].model.training
    assert not any(module._forward_hooks for module in model.modules())


def test_a_check_fails_the_old_model_and_passes_the_new_one(example):
    assert not example["gate"].passes
    assert example["gate"].concepts == {example["mark"].id: "remains"}
    assert example["review"].check(example["result"].model, {example["mark"].id: 0}).passes


def test_review_and_result_show_themselves_and_keep_names_as_text(example, monkeypatch):
    review, result = example["review"], example["result"]
    assert re.search(rf"^{example['mark'].id} +\d+% (adding|erasing) it", repr(review), re.MULTILINE)
    assert repr(result).startswith("Fixed.") and "gone" in repr(result)
    monkeypatch.setattr(review, "classes", ["<b>", "good"])
    for html in (review._repr_html_(), result._repr_html_()):
        assert "data:image/jpeg" in html and "<b>" not in html


@pytest.mark.parametrize(
    ("ratings", "options", "cause"),
    [
        ({999: 0}, {}, "no concept 999"),
        ({1: 2}, {}, "from 0 to 1"),
        ({1: float("nan")}, {}, "from 0 to 1"),
        ({1: "fine"}, {}, "at least one"),
        ([1], {}, "by concept id"),
        ({1: 0}, {"epochs": 0}, "epochs="),
        ({1: 0}, {"test": NORMALISED}, "size"),
    ],
)
def test_a_bad_repair_is_refused_with_its_cause(example, ratings, options, cause):
    with pytest.raises(Refusal, match=cause):
        example["review"].repair(ratings, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (NORMALISED, FED),
        (TensorDataset(PLAIN, LABELS), {}),
        (TensorDataset(PLAIN * 255, LABELS), {"mean": 0, "std": 1 / 255}),
        (TensorDataset(PLAIN.mul(255).round().byte(), LABELS), FED),
        (
            [(Image.fromarray(p), int(y)) for p, y in zip(PARTS.pictures, LABELS, strict=True)],
            FED | {"size": 32},
        ),
        ([{"pixel_values": picture, "label": label} for picture, label in NORMALISED], FED),
    ],
)
def test_every_form_of_a_dataset_gives_the_same_pictures(data, options):
    feed = Feed.of(options.get("mean"), options.get("std"), options.get("size"), None)
    read, channels = feed.read(data, "train", silent)
    assert np.array_equal(read.pictures, PARTS.pictures)
    assert (read.labels.tolist(), channels) == (PARTS.labels.tolist(), 3)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (TensorDataset(PLAIN, LABELS), FED, "not normalised"),
        (NORMALISED, {}, "With no mean="),
        (NORMALISED, {"mean": 0.5}, "both"),
        (NORMALISED, {"mean": 0.5, "std": 2}, "spans"),
        (TensorDataset(PLAIN * torch.nan, LABELS), {}, "nan"),
        ([(Image.fromarray(PARTS.pictures[0]), 0)], FED, "size="),
        ([(PLAIN[0], 0), (PLAIN[1, :, :20], 1)], {}, "20 × 32"),
        ([(PLAIN[0], "good")], {}, "class's number"),
        (TensorDataset(PLAIN, LABELS * 5), {}, "label 5"),
        (TensorDataset(PLAIN, LABELS * 0), {}, "one class"),
        (TensorDataset(PLAIN), {}, "image and its label"),
        (TensorDataset(PLAIN[:, :1], LABELS), {}, "cannot take a batch"),
        (DataLoader(NORMALISED), FED, "DataLoader"),
        ([], {}, "empty"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, cause):
    with pytest.raises(Refusal, match=cause):
        conceptloop.extract(tiny().network, data, progress=False, **options)


def test_given_splits_replace_the_drawn_ones_and_progress_is_shown(capsys):
    model = torch.nn.DataParallel(tiny().network).double()
    review = conceptloop.extract(model, NORMALISED, test=NORMALISED, **FED)
    result = review.repair({review.concepts[0].id: 0}, challenge=NORMALISED, epochs=1)
    counted = {(group.edit, group.student.total) for group in result.judgement.groups}
    assert {("untouched", 12), ("challenge", 12)} <= counted
    assert review.held_out == []
    assert type(result.model) is type(model) and next(result.model.parameters()).dtype == torch.float64
    assert "%|" in capsys.readouterr().err


def test_pointing_outside_the_parts_gives_a_concept_that_can_be_flagged():
    review = conceptloop.extract(tiny().network, NORMALISED, progress=False, **FED)
    ring = np.hypot(*np.indices((64, 64)) - 31.5) < 27
    with pytest.raises(Refusal, match="held out"):
        review.point({review.held_out[0]: ring})
    with pytest.raises(Refusal, match="no rows"):
        review.point({99: ring})
    bench = review.point(dict.fromkeys(range(8), ring), outside=True)
    assert bench in review.concepts and bench.share == [1, 1]
    splits = review._splits(review._photos, review._guidance({bench.id: 0}), silent)
    assert ((splits.test.masks == bench.id) == ~ring[::2, ::2]).mean() > 0.9
    assert list(review.repair({bench.id: 0}, epochs=1).concepts) == [bench.id]


@pytest.mark.parametrize("call", ["extract", "Review.repair", "Review.check", "Review.point"])
def test_a_public_call_documents_every_parameter(call):
    function = eval(f"conceptloop.{call}")
    named = [name for name in inspect.signature(function).parameters if name != "self"]
    assert [name for name in named if f" {name}: " not in function.__doc__] == []


def test_importing_the_package_loads_no_torch():
    code = "import sys, conceptloop; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
