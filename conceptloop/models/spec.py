"""All that is needed, besides the weights, to rebuild and feed a model."""

from dataclasses import dataclass

from conceptloop.images.framing import Framing, Size

Values = tuple[float, ...]  # one for each input channel

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    arch: str  # "torchvision:NAME", "timm:NAME" or "/path/file.py:function"
    outputs: int  # 1 stands for two classes with one logit
    framing: Framing
    mean: Values
    std: Values
    code: tuple[str, ...] = ()  # lines of Python that build the bare network as `model`

    @property
    def size(self) -> Size:
        return self.framing.size

    @property
    def name(self) -> str:
        """The architecture as people say it, without its library or folder."""
        return self.arch.rpartition("/")[2] if is_factory(self.arch) else self.arch.partition(":")[2]


def is_factory(arch: str) -> bool:
    """A factory runs code from the worker's host, so not everyone may name one."""
    return ".py:" in arch


@dataclass(frozen=True, kw_only=True)
class Fix:
    """Settings under which a model does clearly better on its images."""

    classes: tuple[str, ...]  # in the order of the model's outputs
    framing: Framing
    mean: Values
    std: Values
    accuracy: float  # with them, on a sample


@dataclass(frozen=True)
class Advice:
    """Why a model does badly on its images, as far as trying other settings can tell."""

    cause: str
    fix: Fix | None
