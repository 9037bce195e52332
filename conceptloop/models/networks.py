"""A network with a user's weights in it, in full or not at all; or a new one, to be trained."""

from dataclasses import dataclass, replace

import torch
import torchvision
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.images.entries import some
from conceptloop.images.framing import Size
from conceptloop.models import catalog, transformers_models
from conceptloop.models.fitting import Fit, Misfit, as_code, compare, fit, shapes_of, trained_size
from conceptloop.models.spec import Activation, ModelSpec, is_factory
from conceptloop.models.suggestion import suggest
from conceptloop.models.weights import Tensors, spellings
from conceptloop.runtime.classifier import Classifier, with_versions
from conceptloop.runtime.device_errors import is_device_error


@dataclass(frozen=True)
class Built:
    network: nn.Module
    arch: str  # with its library
    size: Size
    code: tuple[str, ...]
    notes: tuple[str, ...] = ()
    fit: Fit | None = None  # how the weights fit torchvision's or timm's architecture
    activation: Activation | None = None
    config: str = ""

    @property
    def channels(self) -> int:
        convolutions = (module for module in self.network.modules() if isinstance(module, nn.Conv2d))
        return next((module.in_channels for module in convolutions), 3)


def classifier_of(network: nn.Module, spec: ModelSpec) -> Classifier:
    return Classifier(
        network,
        mean=spec.mean,
        std=spec.std,
        target=spec.target,
        width=spec.outputs,
        order=spec.order,
        size=spec.size,
    )


def tried(built: Built, spec: ModelSpec, device: torch.device) -> tuple[Classifier, ModelSpec]:
    """The network, fed as `spec` says, and `spec` with all that the network and one pass through it tell."""
    model = classifier_of(built.network, spec).to(device)
    try:
        with torch.no_grad():
            outputs = model.outputs(torch.zeros(2, 3, *spec.size, device=device)).shape[1]
    except Exception as error:  # a user's module may raise anything
        if isinstance(error, Refusal) or is_device_error(error):
            raise
        height, width = spec.size
        raise Refusal(f"The model cannot take images of {height} × {width} pixels: {error}") from error
    told = {name: getattr(built, name) for name in ("arch", "code", "activation", "config")}
    told |= {"outputs": outputs, "access": model.reader.access, "probabilities": model.reader.probabilities}
    return model, replace(spec, **told)


def load_network(
    arch: str | None,
    tensors: Tensors,
    *,
    size: Size | None,
    classes: int,
    activation: Activation | None = None,
    config: str = "",
) -> Built:
    """Where torchvision and timm share a name, the weights decide. Without a name they decide alone.

    With the `config` of a transformers model, that is the architecture, unless a factory is named.
    """
    if arch and is_factory(arch):
        return _load_factory(arch, tensors, size, classes)
    if config:
        return from_config(config, tensors, size=size)
    *_, plain = spellings(tensors)
    shapes = shapes_of(plain)
    size = size or trained_size(shapes)
    found = _fit_named(arch, plain, size) if arch else suggest(shapes)
    if found is None:
        raise Refusal(
            f"The weights fit no torchvision or timm architecture (their first key is {next(iter(plain))}). "
            "For a Hugging Face model, give its whole folder, or a zip of it. "
            "For a network of your own, name a factory function: --arch file.py:build."
        )
    size = size or catalog.usual(found.arch).size
    if isinstance(misfit := fit(found.arch, shapes, size), Misfit):
        raise Refusal(_wrong_size(found.arch, plain, size, misfit))
    activation = (activation or "relu") if found.head and found.head[1].activations else None
    network, code = catalog.construct(found.arch, outputs=found.outputs, size=size)
    network, changes = found.apply(network, activation or "relu")
    _fill(network, plain)
    return Built(network, found.arch, size, (*code, *changes), _left_out(tensors, plain), found, activation)


def from_config(
    config: str, tensors: Tensors | None, *, size: Size | None, new_head: int | None = None
) -> Built:
    network = transformers_models.build(config, tensors, new_head=new_head)
    name = type(network).__name__
    return Built(
        network,
        f"{transformers_models.LIBRARY}:{name}",
        size or transformers_models.size_of(network) or catalog.Usual().size,
        (f"from transformers import {name}",),
        config=transformers_models.config_of(network),
    )


def new_network(
    arch: str | None, *, size: Size | None, classes: int, pretrained: bool | Tensors, config: str = ""
) -> Built:
    """A network with an untrained head. `pretrained` is downloaded, unless it is the weights themselves."""
    if config and not (arch and is_factory(arch)):
        return from_config(
            config, pretrained if isinstance(pretrained, dict) else None, size=size, new_head=classes
        )
    if isinstance(pretrained, dict):
        return with_new_head(load_network(arch, pretrained, size=size, classes=classes), classes)
    assert arch
    if is_factory(arch):
        network, code = catalog.construct(arch, outputs=classes, size=size)
        return Built(network, arch, size or catalog.Usual().size, tuple(code))
    libraries, name = catalog.split_name(arch)
    known = [f"{library}:{name}" for library in libraries if catalog.knows(library, name)]
    if not known:
        raise Refusal(catalog.unknown(arch))
    # timm's weights come from one hub, which mirrors and caches serve, so timm goes first here.
    arch = known[-1] if pretrained else known[0]
    size = size or catalog.usual(arch).size
    try:
        catalog.skeleton(arch, outputs=classes, size=size)
    except Exception as error:  # each architecture has its own way to object to a size
        if is_device_error(error):
            raise
        raise Refusal(f"{spoken(arch)} cannot take {size[0]} × {size[1]} pixels: {error}") from error
    if pretrained:
        return _download(arch, size, classes)
    network, code = catalog.construct(arch, outputs=classes, size=size)
    return Built(network, arch, size, tuple(code))


def with_new_head(built: Built, classes: int) -> Built:
    dense = [
        (path, module) for path, module in built.network.named_modules() if isinstance(module, nn.Linear)
    ]
    if not dense:
        raise Refusal(f"{spoken(built.arch)} does not end in a linear layer, so it cannot get a new head.")
    path, old = dense[-1]
    head = nn.Linear(old.in_features, classes, old.bias is not None)
    built.network.set_submodule(path, head)
    return replace(built, code=(*built.code, f'model.set_submodule("{path}", {as_code(head)})'))


def shaped_like(built: Built, tensors: Tensors, activation: Activation | None) -> Built:
    """With the changes, newly initialised, that a user made to the architecture of `tensors`."""
    found = fit(built.arch, shapes_of(tensors), built.size)
    assert isinstance(found, Fit)  # they have been loaded into it before
    if not found.head[0] if found.head else found.outputs == 1:  # its own last layer stays, at another width
        built = with_new_head(built, found.outputs)
    network, changes = found.apply(built.network, activation or "relu")
    return replace(built, network=network, code=(*built.code, *changes), activation=activation)


def _fit_named(arch: str, plain: Tensors, size: Size | None) -> Fit:
    shapes = shapes_of(plain)
    libraries, name = catalog.split_name(arch)
    misfits = []
    for library in libraries:
        if catalog.knows(library, name):
            # A wrong size is told apart from a wrong architecture later.
            for tried in dict.fromkeys((size, trained_size(shapes))):
                result = fit(f"{library}:{name}", shapes, tried)
                if isinstance(result, Fit):
                    return result
                misfits.append(result)
    closest = max(misfits, key=lambda misfit: misfit.likeness, default=None)
    problem = f"The weights do not fit {name}: {closest.reason}." if closest else catalog.unknown(arch)
    if fitting := suggest(shapes):
        library, _, other = fitting.arch.partition(":")
        raise Refusal(f"{problem} The weights fit {other} ({library}).")
    raise Refusal(f"{problem} They fit no other architecture either. For your own: --arch file.py:build.")


def _wrong_size(arch: str, plain: Tensors, size: Size, misfit: Misfit) -> str:
    height, width = trained_size(shapes_of(plain)) or catalog.usual(arch).size
    return (
        f"These {spoken(arch)} weights are for {height} × {width} pixels, not {size[0]} × {size[1]}: "
        f"{misfit.reason}."
    )


def _load_factory(arch: str, tensors: Tensors, size: Size | None, classes: int) -> Built:
    network, code = catalog.construct(arch, outputs=classes, size=size)
    expected = shapes_of(network.state_dict())
    misfits = []
    for spelling in spellings(tensors):
        misfit = compare(expected, shapes_of(spelling))
        if misfit is None:
            _fill(network, spelling)
            return Built(
                network, arch, size or catalog.Usual().size, tuple(code), _left_out(tensors, spelling)
            )
        misfits.append(misfit)
    closest = max(misfits, key=lambda misfit: misfit.likeness)
    raise Refusal(f"The weights do not fit the network of {arch}: {closest.reason}.")


def _fill(network: nn.Module, tensors: Tensors) -> None:
    state = {key: tensors.get(key, value) for key, value in network.state_dict().items()}
    network.load_state_dict(with_versions(network, state))
    network.float().eval()


def _left_out(tensors: Tensors, used: Tensors) -> tuple[str, ...]:
    kept = set(map(id, used.values()))
    names = [key for key, value in tensors.items() if id(value) not in kept]
    return (f"Left out, as no part of the network: {some(names)}.",) if names else ()


def _download(arch: str, size: Size, classes: int) -> Built:
    library, _, name = arch.partition(":")
    try:
        if library == "torchvision":
            weights = torchvision.models.get_model_weights(name).DEFAULT.get_state_dict(progress=False)
            return with_new_head(load_network(arch, weights, size=size, classes=classes), classes)
        # timm's default recipe for the classic networks fine-tunes slowly; torchvision's does not.
        if catalog.knows("timm", f"{name}.tv_in1k"):
            arch += ".tv_in1k"
        network, code = catalog.construct(arch, outputs=classes, size=size, download=True)
    except Refusal:
        raise
    except Exception as error:  # the hub's client, the network and the cache each have their own errors
        raise Refusal(
            f"The pretrained weights of {name} could not be downloaded ({type(error).__name__}). Put them in "
            f"the folder that CONCEPTLOOP_PRETRAINED names, as {name}.safetensors or {name}.pth."
        ) from error
    return Built(network, arch, size, tuple(code))


def spoken(arch: str) -> str:
    library, _, name = arch.partition(":")
    return arch if is_factory(arch) else f"{library}'s {name}"
