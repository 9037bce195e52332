"""How a photo becomes the picture that the model sees."""

import math
from dataclasses import dataclass
from typing import Literal

Size = tuple[int, int]  # height, width
Window = tuple[float, float]  # the values of a 16-bit image that become black and white
Interpolation = Literal["bilinear", "bicubic"]


@dataclass(frozen=True, kw_only=True)
class Framing:
    """`Resize(size)`, or with `resize`, `Resize(resize)` and `CenterCrop(size)`, as in torchvision."""

    size: Size
    resize: int | None = None
    interpolation: Interpolation = "bilinear"
    grey: bool = False
    window: Window | None = None  # None while the dataset has only 8-bit images
    squash: bool = False  # `resize` is for both sides, whatever the photo's shape
    # transformers resizes tensors, and rounds a crop's offset down.
    convention: Literal["torchvision", "transformers"] = "torchvision"

    def __str__(self) -> str:
        size = f"{self.size[0]} × {self.size[1]} pixels"
        if self.resize is None:
            return f"resized to {size}"
        if self.squash:
            return f"resized to {self.resize} × {self.resize} pixels and cropped to {size}"
        return f"resized to {self.resize} pixels on the shorter side and cropped to {size}"

    def known_window(self) -> Window:
        """For a 16-bit image that meets a dataset which had none."""
        return self.window or (0.0, 65535.0)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of a photo after resizing and before cropping."""
        if self.resize is None:
            return self.size[1], self.size[0]
        if self.squash:
            return self.resize, self.resize
        if width <= height:
            return self.resize, int(self.resize * height / width)
        return int(self.resize * width / height), self.resize

    def crop(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the picture within a resized photo."""
        to_pixel = math.floor if self.convention == "transformers" else round
        left, top = to_pixel((width - self.size[1]) / 2), to_pixel((height - self.size[0]) / 2)
        return left, top, left + self.size[1], top + self.size[0]


def window_for(low: float, high: float) -> Window:
    """One scale for a dataset whose values lie between `low` and `high`.

    Training code usually divides by the range of the format or the sensor, so that is the choice, unless
    the values fill less than a quarter of it and 8 bits would lose their contrast.
    """
    for top in (1.0, 255.0, 4095.0, 65535.0):
        if low >= 0 and high <= top and (high - low >= top / 4 or high == low):
            return 0.0, top
    return low, high if high > low else low + 1
