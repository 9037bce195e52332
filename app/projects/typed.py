"""Settings as people type them, in a form or on the command line."""

import csv
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pydantic import ValidationError

from conceptloop.app.errors import Refusal
from conceptloop.app.projects.requests import Choices, Source
from conceptloop.images.questions import SPLIT, Reading

_FORMS = {
    "arch": "it is too long",
    "activation": "give relu, gelu, silu, leaky_relu, elu, hardswish, mish, tanh, sigmoid or none",
    "weights_key": "it is too long",
    "classes": "one of the names is empty or too long",
    "size": "give pixels from 8 to 2048, as 224, or as height and width, 224x320",
    "resize": "give pixels from 8 to 2048",
    "interpolation": "give bilinear or bicubic",
    "mean": "give numbers, as 0.485,0.456,0.406",
    "std": "give numbers above 0, as 0.229,0.224,0.225",
    "window": "give two numbers, as 0,4095",
}


def parse_choices(typed: Mapping[str, str | None]) -> Choices:
    """A setting that is absent or None is not stated. An empty one is stated as null."""
    stated = {name: text for name, text in typed.items() if name in Choices.model_fields and text is not None}
    try:
        return Choices.model_validate({name: _value(name, text.strip()) for name, text in stated.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]) if problem["loc"] else "window"
        reason = (
            problem["msg"].removeprefix("Value error, ") if problem["type"] == "value_error" else _FORMS[name]
        )
        raise Refusal(f"The {name} “{stated[name]}” cannot be used: {reason}.", field=name) from None


def parse_reading(typed: Mapping[str, Any]) -> Reading:
    """Answers are named as their questions are. Patterns to exclude come one on each line."""
    names = {field.name for field in fields(Reading)} - {"splits", "exclude"}
    said = {name: text for name, text in typed.items() if text}
    return Reading(
        **{name: said[name] for name in names & said.keys()},
        splits={name.removeprefix(SPLIT): text for name, text in said.items() if name.startswith(SPLIT)},
        exclude=tuple(filter(None, map(str.strip, said.get("exclude", "").splitlines()))),
    )


def parse_source(upload: str, path: str) -> Source | None:
    if upload:
        return Source(upload=upload)
    return Source(path=path.strip()) if path.strip() else None


def parse_images(upload: str, path: str) -> Source:
    source = parse_source(upload, path)
    if source is None:
        raise Refusal("Choose the images: a folder or a zip.", field="images")
    return source


def as_text(choices: Choices) -> dict[str, str]:
    """What `parse_choices` reads back as the same settings."""
    return {name: _text(name, value) for name, value in choices.model_dump().items()}


def _value(name: str, text: str) -> Any:
    if not text:
        return None
    if name == "classes":
        lines = [line for line in re.split(r"[\r\n]", text) if line.strip()]
        return lines if len(lines) > 1 else next(csv.reader(lines, skipinitialspace=True))
    if name == "size":
        sides = re.split(r"\s*[x×,]\s*", text.lower())
        return sides * 2 if len(sides) == 1 else sides
    if name in ("mean", "std", "window"):
        return re.split(r"\s*,\s*|\s+", text.strip("[]() "))
    return text


def _text(name: str, value: Any) -> str:
    if not isinstance(value, tuple):
        return "" if value is None else str(value)
    if name == "classes":
        return "\n".join(value)
    if name == "size":
        return "x".join(map(str, value)) if value[0] != value[1] else str(value[0])
    return ",".join(repr(number).removesuffix(".0") for number in value)
