"""Tiny networks and drawn parts for the method's tests."""

import numpy as np
import torch
from torch import nn

from conceptloop.ratings.guidance import Guidance
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset
from conceptloop.synthetic import draw_parts

SIZE = 48
MARK, PINHOLES, REST = 1, 2, 3  # the values of the true masks
FLAG_MARK = Guidance({MARK: 0.0})


def block(inputs, outputs, stride, inplace=False):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace))


def wrap(network, channels=3):
    return Classifier(network, mean=[0.5] * channels, std=[0.25] * channels)


def tiny(outputs=2, channels=3, inplace=False):
    torch.manual_seed(0)
    blocks = block(channels, 8, 1, inplace), block(8, 16, 2, inplace), block(16, 32, 2, inplace)
    return wrap(
        nn.Sequential(*blocks, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, outputs)), channels
    )


def parts(count, seed=0, marked=(1, 0), size=SIZE):
    """With their true masks."""
    drawn = draw_parts(count, size=size, seed=seed, marked=marked)
    masks = np.where(drawn.marks, MARK, np.where(drawn.pinholes, PINHOLES, REST)).astype(np.uint8)
    return Dataset(drawn.pictures, drawn.labels, masks)


def weights(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one)
