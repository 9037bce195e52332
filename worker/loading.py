"""From records and storage to the method's models and datasets, and back."""

import hashlib
import math
import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Protocol

import numpy as np
import safetensors.torch
import torch
from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.pictures import pictures_key
from conceptloop.app.projects.records import Image, Model, Project
from conceptloop.app.settings import settings
from conceptloop.images.framing import Size
from conceptloop.models import catalog, folders
from conceptloop.models.networks import (
    Built,
    classifier_of,
    from_config,
    load_network,
    new_network,
    shaped_like,
    tried,
)
from conceptloop.models.spec import HUB, ModelSpec, Stated, is_factory
from conceptloop.models.weights import Tensors, read_checkpoint, to_safetensors
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset
from conceptloop.runtime.devices import pick_device
from conceptloop.worker import cache

Device = torch.device | str
ImageRow = Row  # an image's columns, at a tenth of a record's cost


class Located(Protocol):
    @property
    def pack(self) -> str: ...
    @property
    def position(self) -> int: ...
    @property
    def label(self) -> int: ...
    @property
    def columns(self) -> dict[str, str]: ...
    @property
    def outputs(self) -> list[int] | None: ...


class StoredPictures:
    """Reads only the rows that are asked for. Not memory-mapped: mapped pages would count as memory."""

    def __init__(self, size: Size, images: Sequence[Located]) -> None:
        self._shape = (*size, 3)
        self._places = [(image.pack, image.position) for image in images]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        pictures = np.empty((len(rows), *self._shape), np.uint8)
        for picture, row in zip(pictures, rows, strict=True):
            pack, position = self._places[row]
            key = pictures_key(pack)
            with storage.plain_errors(key), cache.path(key).open("rb", buffering=0) as file:
                if os.preadv(file.fileno(), [picture.data], position * math.prod(self._shape)) < picture.size:
                    raise FileNotFoundError(key)
        return pictures


def project_images(
    db: Session, project_id: int, *, split: str | None = None, last_image_id: int | None = None
) -> list[ImageRow]:
    """In the order of their ids."""
    query = select(*Image.__table__.columns).where(Image.of(project_id, last_image_id)).order_by(Image.id)
    if split is not None:
        query = query.where(Image.split == split)
    return list(db.execute(query))


def load_dataset(project: Project, images: Sequence[Located]) -> Dataset:
    return dataset_of(project.size, images)


def dataset_of(size: Size, images: Sequence[Located]) -> Dataset:
    cells = [image.columns for image in images]
    # As objects: in an array of text, every cell would take the room of the longest.
    columns = {
        name: np.array([row.get(name, "") for row in cells], object)
        for name in dict.fromkeys(chain.from_iterable(cells))
    }
    outputs = None
    if known := next((image.outputs for image in images if image.outputs), None):
        outputs = np.array([image.outputs or [-1] * len(known) for image in images], np.int64)
    labels = np.array([image.label for image in images], np.int64)
    return Dataset(StoredPictures(size, images), labels, columns=columns, outputs=outputs)


def load_classifier(model: Model, device: Device) -> Classifier:
    """It takes pictures of any size, and gives its logits in the order of the project's classes."""
    spec = model.spec
    built = load_network(
        spec.arch,
        _tensors(model),
        size=spec.size,
        classes=max(2, spec.outputs),
        activation=spec.activation,
        config=spec.config,
    )
    return classifier_of(built.network, spec).to(_device(device))


def new_classifier(
    teacher: Model, arch: str, *, pretrained: bool, device: Device
) -> tuple[Classifier, ModelSpec]:
    """A model that can take the teacher's place: it is fed alike, and in the teacher's own architecture it
    also has the teacher's head and channels. Seed torch first, for the same start in every attempt."""
    spec, classes = teacher.spec, max(2, teacher.spec.outputs)
    if arch == spec.arch and spec.config:
        if pretrained:
            raise Refusal(
                f"No pretrained weights go by the name {spec.name}. Name some on the Hugging Face Hub, as "
                f"{HUB}owner/name, or train from scratch."
            )
        built = from_config(spec.config, None, size=spec.size)
    else:
        built, _ = new_start(arch, size=spec.size, classes=classes, pretrained=pretrained)
        if arch == spec.arch and not is_factory(arch):
            built = shaped_like(built, _tensors(teacher), spec.activation)
    mean, std = ((values * 3)[: built.channels] for values in (spec.mean, spec.std))
    model, new = tried(built, replace(spec, mean=mean, std=std, order=()), _device(device))
    if max(2, new.outputs) != classes:
        raise Refusal(f"The new model has {new.outputs} outputs, but the teacher has {spec.outputs}.")
    return model, new


def new_start(arch: str, *, size: Size | None, classes: int, pretrained: bool) -> tuple[Built, Stated]:
    """A network to be trained, and what the source of its weights says of it."""
    stated, start = Stated(), pretrained and (_pretrained_file(arch) or True)
    if repository := folders.hub_id(arch):
        checkpoint = folders.download(repository) if pretrained else None
        stated = checkpoint.stated if checkpoint else folders.described(repository)
        arch, start = stated.arch or arch, checkpoint.tensors if checkpoint else False
    size = size or (stated.framing.size if stated.framing else None)
    return new_network(arch, size=size, classes=classes, pretrained=start, config=stated.config), stated


def _pretrained_file(arch: str) -> Tensors | None:
    """The weights from the folder that stands in for the download."""
    folder, name = settings().pretrained, catalog.split_name(arch)[1]
    files = sorted(folder.iterdir()) if folder and folder.is_dir() else ()
    return next((read_checkpoint(file).tensors for file in files if file.stem == name), None)


def _tensors(model: Model) -> Tensors:
    return safetensors.torch.load(cache.read(model.weights_key))


def store_model(project: Project, classifier: Classifier, spec: ModelSpec, parent: Model | None) -> Model:
    """Stores the weights. The caller adds the record, in the transaction that ends its job."""
    weights = to_safetensors(classifier.network)
    key = f"{project.prefix}models/{uuid.uuid4().hex}/weights.safetensors"
    storage.put(key, weights)
    return Model(
        project_id=project.id,
        parent_id=parent and parent.id,
        spec=spec,
        weights_key=key,
        sha256=hashlib.sha256(weights).hexdigest(),
    )


def _device(device: Device) -> torch.device:
    return pick_device(device) if isinstance(device, str) else device
