"""The model of an import: loaded or newly built, and held against the classes before any image is read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import ValidationError

from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.requests import Choices, Order, Source
from conceptloop.images.entries import folded, some
from conceptloop.images.framing import Framing, Size
from conceptloop.models import catalog
from conceptloop.models.networks import Built, load_network, new_network, with_new_head
from conceptloop.models.spec import ModelSpec, Values, is_factory
from conceptloop.models.weights import Checkpoint, read_checkpoint
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.devices import pick_device
from conceptloop.worker import cache
from conceptloop.worker.importing import find_upload
from conceptloop.worker.loading import count_outputs, pretrained_for


@dataclass(frozen=True)
class Teacher:
    model: Classifier
    spec: ModelSpec
    notes: list[str]


def read_weights(source: Source) -> Checkpoint:
    if source.path:
        if not Path(source.path).is_file():
            raise Refusal(f"There is no weights file at {source.path} on the worker's host.")
        return read_checkpoint(Path(source.path))
    if source.upload:
        upload = find_upload(source)
        if not upload.has_weights:
            raise Refusal("The upload has no weights file.")
        return read_checkpoint(cache.path(upload.weights_key))
    with transaction() as db:
        return read_checkpoint(
            cache.path(source_project(db.get(Project, source.project_id)).teacher.weights_key)
        )


def source_project(project: Project | None) -> Project:
    if project is None:
        raise Refusal("The project that this one was to be made from has been deleted.")
    return project


def complete_choices(order: Order, checkpoint: Checkpoint | None, labels: set[str]) -> Choices:
    """The user's settings, and for the rest what the weights file says of itself."""
    said = {}
    if checkpoint and order.start == "weights":
        if "usage" in checkpoint.hints:  # one of our own exports
            said = {key: checkpoint.hints.get(key) for key in Choices.model_fields if key != "classes"}
            if is_factory(str(said["arch"])):  # a file must never name code to be run
                said["arch"] = None
            if order.choices.size:
                said["resize"] = None
        if checkpoint.classes and set(map(folded, labels)) <= set(map(folded, checkpoint.classes)):
            said["classes"] = checkpoint.classes
    with suppress(ValidationError):
        return Choices.model_validate(said | order.choices.model_dump(exclude_none=True))
    return order.choices


def make_teacher(
    order: Order, choices: Choices, checkpoint: Checkpoint | None, classes: Sequence[str], device: str
) -> Teacher:
    built = _build(order, choices, checkpoint, len(classes))
    if built.channels not in (1, 3):
        raise Refusal(
            f"The model takes {built.channels} input channels. Only grey and RGB images are supported."
        )
    if choices.resize and choices.resize < max(built.size):
        raise Refusal(
            f"Images resized to {choices.resize} pixels are too small for a crop of {max(built.size)}."
        )
    usual = catalog.usual(built.arch)
    mean = _per_channel("mean", choices.mean, usual.mean, built.channels)
    std = _per_channel("std", choices.std, usual.std, built.channels)
    model = Classifier(built.network, mean=mean, std=std).to(pick_device(device))
    outputs = _outputs(model, built.size, classes)
    check_trainable(model, built.size)
    framing = Framing(
        size=built.size,
        resize=choices.resize,
        interpolation=choices.interpolation or "bilinear",
        grey=built.channels == 1,
        window=choices.window,
    )
    spec = ModelSpec(arch=built.arch, outputs=outputs, framing=framing, mean=mean, std=std, code=built.code)
    return Teacher(model, spec, list(built.notes))


def _build(order: Order, choices: Choices, checkpoint: Checkpoint | None, classes: int) -> Built:
    torch.manual_seed(0)  # a new head starts the same in every attempt
    if checkpoint:
        built = load_network(choices.arch, checkpoint.tensors, size=choices.size, classes=classes)
        return built if order.start == "weights" else with_new_head(built, classes)
    assert choices.arch  # the service has seen to it
    pretrained = order.start == "pretrained" and pretrained_for(choices.arch)
    return new_network(choices.arch, size=choices.size, classes=classes, pretrained=pretrained)


def _per_channel(name: str, given: Values | None, usual: Values, channels: int) -> Values:
    values = given or (usual if channels == 3 else (0.5,))
    if len(set(values)) == 1:
        return values[:1] * channels
    if channels == 1:
        raise Refusal(f"The model takes one input channel, so give one value as its {name}.")
    return values


def _outputs(model: Classifier, size: Size, classes: Sequence[str]) -> int:
    try:
        outputs = count_outputs(model, size)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise Refusal(f"The model cannot take images of {size[0]} × {size[1]} pixels: {error}") from error
    if max(2, outputs) == len(classes):
        return outputs
    if outputs == 1000:
        hint = "These look like pretrained ImageNet weights: have a model trained from them (--train)."
    elif outputs > len(classes):
        hint = "If some of its classes have no images here, list them all, in the order of its outputs."
    else:
        hint = "Are these the weights for these images?"
    counted = f"{outputs} outputs" if outputs > 1 else "one output, which tells two classes apart"
    raise Refusal(
        f"The model has {counted}, but there are {len(classes)} classes: {some(list(classes), 10)}. {hint}"
    )
