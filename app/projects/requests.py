"""What an import is asked to do. Stored with it, so that it can be run again with other settings."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from conceptloop.images.framing import Framing, Interpolation
from conceptloop.images.questions import Reading
from conceptloop.models.spec import Activation, Values

# Use the weights as they are; or train a model first, from pretrained weights or from nothing.
Start = Literal["weights", "pretrained", "scratch"]
# Whether an import stops at its plan. In doubt, it does if there is a question or if files are left out.
# One that never stops fails on a question.
Pause = Literal["never", "in doubt", "always"]


def _one_or_three(values: Values) -> Values:
    if len(values) not in (1, 3):
        raise ValueError("give one value, or three for red, green and blue")
    return values


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < max(2, len(names)):
        raise ValueError("name two or more classes, each once")
    return names


Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00]*$")
]
Side = Annotated[int, Field(ge=8, le=2048)]
Number = Annotated[float, Field(allow_inf_nan=False)]


class Choices(BaseModel):
    """The settings that a user gives. Null leaves one to the files."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    arch: Text | None = Field(
        default=None, description="resnet18, timm:resnet18, or a factory: /path/file.py:build"
    )
    activation: Activation | None = Field(default=None, description="Between the layers of a replaced head")
    weights_key: Text | None = Field(
        default=None, description="Which weights of the checkpoint, such as state_dict_ema"
    )
    classes: Annotated[tuple[Text, ...], AfterValidator(_distinct)] | None = Field(
        default=None, description="In the order of the model's outputs"
    )
    size: tuple[Side, Side] | None = Field(default=None, description="Height and width of the model's input")
    resize: Side | None = Field(
        default=None, description="Resize the shorter side to this, then crop to `size`"
    )
    interpolation: Interpolation | None = None
    mean: Annotated[tuple[Number, ...], AfterValidator(_one_or_three)] | None = None
    std: Annotated[tuple[Annotated[Number, Field(gt=0)], ...], AfterValidator(_one_or_three)] | None = None
    window: tuple[Number, Number] | None = Field(
        default=None, description="The 16-bit values for black and white"
    )

    @model_validator(mode="after")
    def _window_rises(self) -> Self:
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("the 16-bit range must go from a lower value to a higher one")
        return self

    @classmethod
    def of(cls, classes: tuple[str, ...], framing: Framing, mean: Values, std: Values) -> Self:
        geometry = {"size": framing.size, "resize": framing.resize, "interpolation": framing.interpolation}
        return cls.model_validate(
            geometry | {"classes": classes, "mean": mean, "std": std, "window": framing.window}
        )

    def over(self, other: "Choices") -> "Choices":
        """These settings where they were stated, even as null, and the other's elsewhere."""
        return Choices.model_validate(
            other.model_dump(exclude_unset=True) | self.model_dump(exclude_unset=True)
        )


@dataclass(frozen=True, kw_only=True)
class Source:
    """Where images or weights come from. Exactly one is set."""

    path: str | None = None  # on the worker's host
    upload: str | None = None
    project_id: int | None = None  # what that project has stored
    pool: int | None = None  # the photos of that pool that an expert has labelled


@dataclass(frozen=True, kw_only=True)
class Order:
    images: Source
    weights: Source | None = None
    choices: Choices = Choices()  # noqa: RUF009 (it is frozen)
    start: Start = "weights"
    epochs: int | None = None
    extract: bool = True  # go on to find concepts, and to score every image
    label: str | None = None  # for more photos: the class of them all
    challenge: bool = False  # for more photos: nothing is to train on them or choose by them
    reading: Reading = field(default_factory=Reading)
    table: Source | None = None  # a label table that is not among the images
    pause: Pause = "never"

    @property
    def sources(self) -> tuple[Source | None, ...]:
        return self.images, self.table, self.weights
