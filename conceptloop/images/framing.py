"""How a photo becomes the picture that the model sees."""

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

    def __str__(self) -> str:
        size = f"{self.size[0]} × {self.size[1]} pixels"
        if self.resize is None:
            return f"resized to {size}"
        return f"resized to {self.resize} pixels on the shorter side and cropped to {size}"

    def known_window(self) -> Window:
        """For a 16-bit image that meets a dataset which had none."""
        return self.window or (0.0, 65535.0)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of a photo after resizing and before cropping."""
        if self.resize is None:
            return self.size[1], self.size[0]
        if width <= height:
            return self.resize, int(self.resize * height / width)
        return int(self.resize * width / height), self.resize

    def crop(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the picture within a resized photo."""
        left, top = round((width - self.size[1]) / 2), round((height - self.size[0]) / 2)
        return left, top, left + self.size[1], top + self.size[0]
