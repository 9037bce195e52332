"""The model of an import or of a check: loaded or newly built, and tried on a few of the photos."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from pydantic import ValidationError

from conceptloop.app.database import transaction
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.limits import limits
from conceptloop.app.projects.records import Project
from conceptloop.app.projects.requests import Choices, Order, Source
from conceptloop.images.entries import Entry, folded, some
from conceptloop.images.framing import Framing
from conceptloop.models import catalog, folders
from conceptloop.models.candidates import Candidates
from conceptloop.models.diagnosis import diagnose
from conceptloop.models.fitting import shapes_of, trained_size
from conceptloop.models.networks import Built, classifier_of, new_network, tried, with_new_head
from conceptloop.models.samples import Sample
from conceptloop.models.spec import HUB, POOR, Advice, Fix, ModelSpec, Stated, Undecided, Values, is_factory
from conceptloop.models.weights import Checkpoint, read_checkpoint, spellings
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import predict
from conceptloop.runtime.devices import pick_device
from conceptloop.worker import cache
from conceptloop.worker.importing import find_upload, stored_listing
from conceptloop.worker.loading import new_start

_GLANCE = 32  # photos: a model that has them all right is fed rightly


@dataclass(frozen=True)
class Teacher:
    model: Classifier
    spec: ModelSpec
    notes: list[str]
    advice: Advice | None = None


@dataclass(frozen=True)
class _Task:
    """What a model must tell apart, and the photos to try it on."""

    classes: Sequence[str]  # in the order of its outputs, as far as that is known
    entries: Sequence[Entry]
    outputs: Sequence[str] = ()  # the names of several yes/no outputs
    target: int | None = None

    @property
    def width(self) -> int:
        return len(self.outputs or self.classes)


def read_weights(source: Source) -> Checkpoint:
    if source.path:
        if source.path.startswith(HUB):
            return folders.download(source.path.removeprefix(HUB))
        if not Path(source.path).exists():
            raise Refusal(
                f"There is no weights file at {source.path} on the worker's host. "
                f"To download a model from the Hugging Face Hub, give {HUB}owner/name."
            )
        return folders.read_model(Path(source.path))
    if source.upload:
        upload = find_upload(source)
        if not upload.has_weights:
            raise Refusal("The upload has no weights file.")
        return folders.read_model(cache.path(upload.weights_key))
    with transaction() as db:
        project = source_project(db.get(Project, source.project_id))
    stored = project.teacher
    stated = replace(Stated.by(stored.spec), classes=stored.spec.output_names or tuple(project.classes))
    return replace(read_checkpoint(cache.path(stored.weights_key)), stated=stated)


def source_project(project: Project | None) -> Project:
    if project is None:
        raise Refusal("The project that this one was to be made from has been deleted.")
    return project


def complete_choices(order: Order, checkpoint: Checkpoint | None, labels: set[str]) -> Choices:
    """The user's settings, with the classes that the weights file names if those cover the labels."""
    named = checkpoint.classes if checkpoint and order.start == "weights" else None
    if named and not order.choices.classes and set(map(folded, labels)) <= set(map(folded, named)):
        with suppress(ValidationError):
            return Choices.model_validate(order.choices.model_dump() | {"classes": named})
    return order.choices


def make_teacher(
    order: Order,
    choices: Choices,
    checkpoint: Checkpoint | None,
    classes: Sequence[str],
    device: str,
    *,
    entries: Sequence[Entry] = (),
    outputs: Sequence[str] = (),
    target: int | None = None,
) -> Teacher:
    """The model's side of an import. Raises `Undecided` where the user must choose between networks."""
    torch.manual_seed(0)  # a new head starts the same in every attempt
    task = _Task(classes, entries, outputs, target)
    choices = choices.model_copy(update={"classes": order.choices.classes})  # only typed ones are kept to
    if checkpoint and order.start == "weights":
        teacher = _load(checkpoint, choices, task, pick_device(device))
    else:
        task = _Task(classes, entries)
        built, stated = _new(checkpoint, choices, task, pretrained=order.start == "pretrained")
        notes = [*stated.notes, *["The new model learns only the examined output."] * bool(outputs)]
        teacher = Teacher(*_fed(built, choices, stated, task, pick_device(device)), notes)
    check_trainable(teacher.model, teacher.spec.size)
    return teacher


def load_version(project: Project, source: Source, choices: Choices, device: str) -> Teacher:
    """Other weights for a project's classes. Settings that fit better are taken, not only offered."""
    checkpoint, reviewed = read_weights(source), project.teacher.spec
    task = _task_of(project, choices.classes, checkpoint.stated.classes)
    if not (choices.arch or checkpoint.stated.config) and is_factory(reviewed.arch):
        with suppress(Refusal):  # if they do not fit, they may be torchvision's or timm's
            _candidates(checkpoint, choices.model_copy(update={"arch": reviewed.arch}), task)
            choices = choices.model_copy(update={"arch": reviewed.arch})
    choices = choices.model_copy(update={"window": choices.window or reviewed.framing.window})
    load = partial(_load, checkpoint, task=task, device=pick_device(device), like=reviewed)
    try:
        teacher = load(choices)
    except Undecided as undecided:
        # What the user said of the reviewed model holds for its successors, unless the photos rule it out.
        earlier: dict[str, str] = {tie.setting: getattr(reviewed, tie.setting, "") for tie in undecided.ties}
        if not all(earlier[tie.setting] in [each.value for each in tie.options] for tie in undecided.ties):
            raise
        teacher = load(choices.model_copy(update=earlier))
        teacher.notes.append(f"As for the reviewed model: {some(list(earlier.values()))}.")
    spec, classes, notes, advice = teacher.spec, task.classes, teacher.notes, teacher.advice
    if advice and (fix := advice.fix):
        spec, classes, notes = _fixed(spec, fix), fix.classes, [*notes, f"{advice.cause} It is fed so."]
        advice = advice if fix.accuracy < POOR else None
    order = tuple(classes.index(name) for name in project.classes)
    spec = replace(spec, order=order if list(classes) != project.classes else ())
    mean, std = (", ".join(f"{value:.3g}" for value in values) for values in (spec.mean, spec.std))
    notes.append(f"It takes photos {spec.framing}, normalised with mean {mean} and std {std}.")
    return Teacher(classifier_of(teacher.model.network, spec).to(teacher.model.device), spec, notes, advice)


def _task_of(project: Project, typed: Sequence[str] | None, stated: Sequence[str]) -> _Task:
    """With the project's classes in the order that the user or the file gives."""
    spec = project.teacher.spec
    ours = {folded(name): name for name in spec.output_names or project.classes}
    names = [ours.get(folded(name), name) for name in typed or stated]
    if sorted(names) != sorted(ours.values()):
        if typed:
            raise Refusal(f"Name each of the project's classes once: {some(list(ours.values()), 10)}.")
        names = list(ours.values())
    entries = stored_listing(project).entries
    if spec.target is None:
        return _Task(names, entries)
    if tuple(names) != spec.output_names:
        raise Refusal(
            f"The model must have its outputs in the project's order: {some(list(spec.output_names), 20)}."
        )
    return _Task(project.classes, entries, names, spec.target)


def _load(
    checkpoint: Checkpoint, choices: Choices, task: _Task, device: torch.device, like: ModelSpec | None = None
) -> Teacher:
    """Where nothing else says how the model is fed, it is fed `like` that one."""
    candidates, stated = _candidates(checkpoint, choices, task, like)
    model, spec = _fed(candidates.built, choices, stated, task, device)
    sample = Sample(task.entries, task.classes, spec.framing, max_pixels=limits().pixels)
    if len(set(sample.labels)) < 2:  # the import will say what is wrong with the images
        return Teacher(model, spec, [*stated.notes, *candidates.notes])
    seen = replace(spec, framing=sample.framing)
    data = sample.dataset(seen.framing)
    ties = candidates.narrow(seen, data, task.classes, device)
    model, advice = classifier_of(candidates.built.network, spec).to(device), None
    glance = data.sample(max(_GLANCE, len(task.classes)))
    if (predict(model, glance).argmax(1) != glance.labels).any():
        advice = diagnose(
            model,
            seen,
            task.classes,
            data.labels,
            predict(model, data).argmax(1),
            reframe=sample.reframe,
            photo_size=sample.photo_size,
            typed=choices.model_dump(exclude_none=True).keys(),
        )
    if advice and advice.fix and not candidates.settled:  # fed wrongly, they were all alike
        better = _fixed(seen, advice.fix)
        ties = candidates.narrow(better, sample.dataset(better.framing), task.classes, device)
    if ties:
        raise Undecided(ties)
    return Teacher(*tried(candidates.built, spec, device), [*stated.notes, *candidates.notes], advice)


def _candidates(
    checkpoint: Checkpoint, choices: Choices, task: _Task, like: ModelSpec | None = None
) -> tuple[Candidates, Stated]:
    arch, stated = _named(choices.arch, checkpoint.stated)
    _check_stated(stated)
    size = choices.size or (stated.framing.size if stated.framing else None)
    if (
        like
        and not size
        and not stated.config
        and not trained_size(shapes_of([*spellings(checkpoint.tensors)][-1]))
    ):
        size = like.size
    candidates = Candidates(
        replace(checkpoint, stated=stated),
        arch=arch,
        activation=choices.activation,
        weights_key=choices.weights_key,
        size=size,
        outputs=task.width,
    )
    if like and not stated.mean and len(like.mean) == candidates.built.channels:
        framing = like.framing if like.size == candidates.built.size else None
        stated = replace(stated, framing=framing, mean=like.mean, std=like.std)
    return candidates, stated


def _new(
    checkpoint: Checkpoint | None, choices: Choices, task: _Task, *, pretrained: bool
) -> tuple[Built, Stated]:
    if checkpoint is None:
        assert choices.arch  # the service has seen to it
        return new_start(choices.arch, size=choices.size, classes=task.width, pretrained=pretrained)
    arch, stated = _named(choices.arch, checkpoint.stated)
    size = choices.size or (stated.framing.size if stated.framing else None)
    start = checkpoint.sets.get(choices.weights_key or "", checkpoint.tensors)
    if stated.config:
        return new_network(
            arch, size=size, classes=task.width, pretrained=start, config=stated.config
        ), stated
    return with_new_head(_candidates(checkpoint, choices, task)[0].built, task.width), stated


def _check_stated(stated: Stated) -> None:
    """A file is held to the limits that a user is."""
    geometry = {"size": stated.framing.size, "resize": stated.framing.resize} if stated.framing else {}
    try:
        Choices.model_validate(geometry | {"mean": stated.mean, "std": stated.std})
    except ValidationError as error:
        first = error.errors()[0]
        raise Refusal(
            f"The {first['loc'][0]} that the model's files give cannot be used: {first['msg']}."
        ) from None


def _named(arch: str | None, stated: Stated) -> tuple[str | None, Stated]:
    """An architecture may be named by the repository that the weights were trained from."""
    if arch and (repository := folders.hub_id(arch)):
        return None, stated if stated.config else replace(
            folders.described(repository), classes=stated.classes
        )
    return arch, stated


def _fed(
    built: Built, choices: Choices, stated: Stated, task: _Task, device: torch.device
) -> tuple[Classifier, ModelSpec]:
    """As the user says, or else as the file says, or else as is usual for the architecture."""
    if built.channels not in (1, 3):
        raise Refusal(
            f"The model takes {built.channels} input channels. Only grey and RGB images are supported."
        )
    framing = stated.framing or Framing(size=built.size)
    if choices.size or choices.resize:
        framing = replace(framing, resize=choices.resize, squash=False)
    framing = replace(
        framing,
        size=built.size,
        interpolation=choices.interpolation or framing.interpolation,
        grey=built.channels == 1,
        window=choices.window or framing.window,
    )
    if framing.resize and framing.resize < max(built.size):
        raise Refusal(
            f"Images resized to {framing.resize} pixels are too small for a crop of {max(built.size)}."
        )
    usual = catalog.usual(built.arch)
    mean = _per_channel("mean", choices.mean or stated.mean, usual.mean, built.channels)
    std = _per_channel("std", choices.std or stated.std, usual.std, built.channels)
    spec = ModelSpec(
        arch=built.arch,
        outputs=task.width,
        framing=framing,
        mean=mean,
        std=std,
        processor=stated.processor
        if (framing, mean, std) == (stated.framing, stated.mean, stated.std)
        else "",
        output_names=tuple(task.outputs),
        target=task.target,
    )
    model, spec = tried(built, spec, device)
    _check_outputs(spec.outputs, task)
    return model, spec


def _fixed(spec: ModelSpec, fix: Fix) -> ModelSpec:
    processor = spec.processor if fix.changed == ("classes",) else ""
    return replace(spec, framing=fix.framing, mean=fix.mean, std=fix.std, processor=processor)


def _per_channel(name: str, given: Values | None, usual: Values, channels: int) -> Values:
    values = given or (usual if channels == 3 else (0.5,))
    if len(set(values)) == 1:
        return values[:1] * channels
    if channels == 1:
        raise Refusal(f"The model takes one input channel, so give one value as its {name}.")
    return values


def _check_outputs(outputs: int, task: _Task) -> None:
    if outputs == task.width or (outputs == 1 and task.width == 2 and not task.outputs):
        return
    if outputs == 1000:
        hint = "These look like pretrained ImageNet weights: have a model trained from them (--train)."
    elif outputs > task.width:
        hint = "If some of its classes have no images here, list them all, in the order of its outputs."
    else:
        hint = "Are these the weights for these images?"
    counted = f"{outputs} outputs" if outputs > 1 else "one output, which tells two classes apart"
    names = some(list(task.outputs or task.classes), 10)
    raise Refusal(f"The model has {counted}, but there are {task.width} classes: {names}. {hint}")
