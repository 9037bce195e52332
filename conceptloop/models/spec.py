"""All that is needed, besides the weights, to rebuild and feed a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from conceptloop.errors import Refusal
from conceptloop.images.framing import Framing, Size

Values = tuple[float, ...]  # one for each input channel

# Between the layers of a replaced head. Having no weights, it leaves no trace in a file.
Activation = Literal[
    "relu",
    "relu_before_norm",
    "gelu",
    "silu",
    "leaky_relu",
    "elu",
    "hardswish",
    "mish",
    "tanh",
    "sigmoid",
    "none",
]

Open = Literal["arch", "activation", "weights_key"]  # the settings that weights can leave open

POOR = 0.8  # a mean accuracy over the classes under which a model is more likely fed wrongly than that bad

HUB = "hf-hub:"  # before the id of a model on the Hugging Face Hub

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    arch: str  # "torchvision:NAME", "timm:NAME", "transformers:CLASS" or "/path/file.py:function"
    outputs: int  # 1 stands for two classes with one logit
    framing: Framing
    mean: Values
    std: Values
    code: tuple[str, ...] = ()  # lines of Python that build the bare network as `model`
    activation: Activation | None = None  # None without such a head, and for ReLU in older projects
    config: str = ""  # for transformers: the text of its config.json
    processor: str = ""  # and of its preprocessor_config.json
    access: str = ""  # Python that takes the figures out of what the network returns, such as ".logits"
    probabilities: bool = False  # the network ends in a softmax or a sigmoid
    order: tuple[int, ...] = ()  # for each of the project's classes, its output; empty if they agree
    output_names: tuple[str, ...] = ()  # of a model with several yes/no outputs, in their order
    target: int | None = None  # the one of them that the project examines, as the classes (no, yes)

    @property
    def size(self) -> Size:
        return self.framing.size

    def in_output_order(self, classes: Sequence[str]) -> list[str]:
        return [classes[self.order.index(at)] for at in range(len(classes))] if self.order else list(classes)

    @property
    def name(self) -> str:
        """The architecture as people say it, without its library or folder."""
        return self.arch.rpartition("/")[2] if is_factory(self.arch) else self.arch.partition(":")[2]


@dataclass(frozen=True, kw_only=True)
class Stated:
    """What a model's files say of it."""

    arch: str | None = None
    activation: Activation | None = None
    classes: tuple[str, ...] = ()
    framing: Framing | None = None
    mean: Values | None = None
    std: Values | None = None
    config: str = ""
    processor: str = ""  # only if it does exactly what `framing`, `mean` and `std` say
    notes: tuple[str, ...] = ()

    @classmethod
    def by(cls, spec: ModelSpec) -> "Stated":
        return cls(
            arch=spec.arch,
            activation=spec.activation or "relu",
            framing=spec.framing,
            mean=spec.mean,
            std=spec.std,
            config=spec.config,
            processor=spec.processor,
        )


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
    changed: tuple[str, ...] = ("classes", "size", "resize", "interpolation", "window", "mean", "std")

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that differ from the model's present ones, by name."""
        # A size without a `resize` says that there is no crop, so the two go together.
        names = [*self.changed, *("size", "resize") * bool({"size", "resize"} & {*self.changed})]
        return {name: getattr(self if hasattr(self, name) else self.framing, name) for name in names}


@dataclass(frozen=True)
class Advice:
    """Why a model does badly on its images, as far as trying other settings can tell."""

    cause: str
    fix: Fix | None


@dataclass(frozen=True)
class Option:
    value: str
    accuracy: float  # on a sample, as a mean over the classes


@dataclass(frozen=True)
class Tie:
    """A choice that the weights leave open, and that the photos do not settle."""

    setting: Open
    question: str
    options: tuple[Option, ...]  # the likeliest first


class Undecided(Refusal):
    """The user must settle `ties`. The message names the options of the command line that do."""

    def __init__(self, ties: tuple[Tie, ...]) -> None:
        self.ties = ties
        super().__init__(" ".join(map(_asked, ties)))


def _asked(tie: Tie) -> str:
    flag = f"--{tie.setting.replace('_', '-')}"
    options = " or ".join(f"{flag} {option.value} ({option.accuracy:.0%} right)" for option in tie.options)
    return f"{tie.question} The photos do not settle it. Choose {options}."
