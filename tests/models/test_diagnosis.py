"""With networks whose right settings are known by construction."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from conceptloop.images.decode import Photo
from conceptloop.images.framing import Framing
from conceptloop.models.diagnosis import diagnose
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, ModelSpec
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, predict

GREYS = (40, 120, 200)
LABELS = np.arange(60) % 3


class Nearest(nn.Module):
    """Picks the class whose value is nearest to what it measures."""

    def __init__(self, measure, values):
        super().__init__()
        self.measure, self.values = measure, torch.tensor(values)

    def forward(self, batch):
        return -(self.measure(batch)[:, None] - self.values).abs()


def advice_for(network, photos, classes="abc", *, mean=(0.0,) * 3, std=(1.0,) * 3, labels=LABELS, typed=()):
    def reframe(framing, rows):
        return np.stack([Photo(Image.fromarray(photos[row]), ()).picture(framing) for row in rows])

    spec = ModelSpec(arch="", outputs=3, framing=Framing(size=(32, 32)), mean=mean, std=std)
    model = Classifier(network, mean=mean, std=std)
    predicted = predict(model, Dataset(reframe(spec.framing, range(len(labels))), labels)).argmax(1)
    options = {"reframe": reframe, "photo_size": photos[0].shape[:2], "typed": typed}
    return diagnose(model, spec, list(classes), labels, predicted, **options)


def by_brightness(order=(0, 1, 2)):
    return Nearest(lambda batch: batch.mean((1, 2, 3)), [GREYS[label] / 255 for label in order])


FLAT = [np.full((48, 48, 3), GREYS[label], np.uint8) for label in LABELS]


def test_a_model_that_fits_gets_no_advice():
    assert advice_for(by_brightness(), FLAT) is None


def test_the_order_of_the_outputs_is_found():
    advice = advice_for(by_brightness((2, 0, 1)), FLAT)
    assert (advice.fix.classes, advice.fix.accuracy) == (("c", "a", "b"), 1)
    assert "another order (“c”, “a”, “b”)" in advice.cause


def test_numbered_classes_are_tried_by_number_however_few_the_images():
    labels = np.arange(9) % 3
    advice = advice_for(by_brightness((0, 2, 1)), FLAT, ["1", "10", "2"], labels=labels)
    assert advice.fix.classes == ("1", "2", "10")


def test_the_normalisation_is_found_together_with_the_order():
    advice = advice_for(by_brightness((1, 0, 2)), FLAT, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    assert (advice.fix.classes, advice.fix.mean, advice.fix.std) == (("b", "a", "c"), (0, 0, 0), (1, 1, 1))


def test_the_photos_own_normalisation_is_found():
    greys = np.array([20, 30, 40])
    photos = [np.full((48, 48, 3), greys[label], np.uint8) for label in LABELS]
    network = Nearest(lambda batch: batch.mean((1, 2, 3)), ((greys - 30) / greys.std()).tolist())
    fix = advice_for(network, photos).fix
    assert fix.changes == {"mean": (round(30 / 255, 4),) * 3, "std": (round(greys.std() / 255, 4),) * 3}


def test_no_fix_changes_what_the_user_typed():
    fed = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}
    for network, typed, options in (
        (by_brightness(), "mean", fed),
        (by_brightness((2, 0, 1)), "classes", {}),
    ):
        advice = advice_for(network, FLAT, typed={typed}, **options)
        assert advice.fix is None
        assert "seems to have been trained with" in advice.cause and f"--{typed} is kept" in advice.cause
    assert set(advice_for(by_brightness(), FLAT, typed={"size"}, **fed).fix.changes) == {"mean", "std"}


def test_the_warning_lasts_while_the_accuracy_is_poor():
    photos = [FLAT[row + 1] if row < 24 else photo for row, photo in enumerate(FLAT)]
    offer = advice_for(by_brightness((2, 0, 1)), photos)
    assert offer.fix.accuracy == pytest.approx(0.6) and "only 60%" in offer.cause
    after = advice_for(by_brightness(), photos)
    assert after.fix is None and "only 60%" in after.cause


@pytest.mark.parametrize("size", [48, 64])
def test_the_size_is_found(size):
    network = Nearest(lambda batch: batch.sum((1, 2, 3)) / (3 * size**2), [grey / 255 for grey in GREYS])
    advice = advice_for(network, FLAT)
    assert advice.fix.framing == Framing(size=(size, size))
    assert f"resized to {size} × {size} pixels" in advice.cause


def test_a_centre_crop_is_found():
    photos = [np.pad(photo, ((0, 0), (96, 96), (0, 0))) for photo in FLAT]
    assert advice_for(by_brightness(), photos).fix.framing == Framing(size=(32, 32), resize=32)


def test_a_model_that_guesses_is_called_so_and_gets_no_fix():
    advice = advice_for(
        Nearest(lambda batch: batch.mean((1, 2, 3)) * 0, [0.0, 1, 2]), FLAT[:12], labels=LABELS[:12]
    )
    assert advice.fix is None
    assert "little better than guessing" in advice.cause
