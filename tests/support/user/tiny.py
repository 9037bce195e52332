"""A user's own network, small enough to train in a second. Tests name it as a factory."""

from torch import nn


def network(*, channels=3, outputs=2):
    def block(inputs, width, stride):
        return nn.Sequential(
            nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
        )

    blocks = block(channels, 8, 1), block(8, 16, 2), block(16, 32, 2)
    return nn.Sequential(*blocks, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, outputs))


def build():
    return network()


def grey_with_one_logit():
    return network(channels=1, outputs=1)


def for_classes(num_classes):
    return network(outputs=num_classes)
