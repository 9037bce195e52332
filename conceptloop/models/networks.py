"""A network with a user's weights in it, in full or not at all; or a new one, to be trained."""

from dataclasses import dataclass, replace

import torchvision
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.images.framing import Size
from conceptloop.models import catalog
from conceptloop.models.fitting import Fit, Misfit, as_code, compare, fit, shapes_of, trained_size
from conceptloop.models.spec import is_factory
from conceptloop.models.suggestion import suggest
from conceptloop.models.weights import Tensors, spellings


@dataclass(frozen=True)
class Built:
    network: nn.Module
    arch: str  # with its library
    size: Size
    code: tuple[str, ...]
    notes: tuple[str, ...] = ()

    @property
    def channels(self) -> int:
        convolutions = (module for module in self.network.modules() if isinstance(module, nn.Conv2d))
        return next((module.in_channels for module in convolutions), 3)


def load_network(arch: str | None, tensors: Tensors, *, size: Size | None, classes: int) -> Built:
    """Where torchvision and timm share a name, the weights decide. Without a name they decide alone."""
    if arch and is_factory(arch):
        return _load_own(arch, tensors, size, classes)
    *_, plain = spellings(tensors)
    shapes = shapes_of(plain)
    size = size or trained_size(shapes)
    found = _fit_named(arch, plain, size) if arch else suggest(shapes)
    if found is None:
        raise Refusal(
            f"The weights fit no torchvision or timm architecture (their first key is {next(iter(plain))}). "
            "For a network of your own, name a factory function: --arch file.py:build."
        )
    size = size or catalog.usual(found.arch).size
    if isinstance(misfit := fit(found.arch, shapes, size), Misfit):
        raise Refusal(_wrong_size(found.arch, plain, size, misfit))
    network, code = catalog.construct(found.arch, outputs=found.outputs, size=size)
    code += found.apply(network)
    _fill(network, plain)
    notes = [] if arch else [f"The weights fit {_spoken(found.arch)}."]
    if found.head and len(found.head[1]) > 1:
        notes.append("The head has several layers. A ReLU is assumed between them: the file cannot say.")
    return Built(network, found.arch, size, tuple(code), tuple(notes))


def new_network(arch: str, *, size: Size | None, classes: int, pretrained: bool | Tensors) -> Built:
    """A network with an untrained head. `pretrained` is downloaded, unless it is the weights themselves."""
    if isinstance(pretrained, dict):
        return with_new_head(load_network(arch, pretrained, size=size, classes=classes), classes)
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
        raise Refusal(f"{_spoken(arch)} cannot take {size[0]} × {size[1]} pixels: {error}") from error
    if pretrained:
        return _download(arch, size, classes)
    network, code = catalog.construct(arch, outputs=classes, size=size)
    return Built(network, arch, size, tuple(code))


def with_new_head(built: Built, classes: int) -> Built:
    dense = [
        (path, module) for path, module in built.network.named_modules() if isinstance(module, nn.Linear)
    ]
    if not dense:
        raise Refusal(f"{_spoken(built.arch)} does not end in a linear layer, so it cannot get a new head.")
    path, old = dense[-1]
    head = nn.Linear(old.in_features, classes, old.bias is not None)
    built.network.set_submodule(path, head)
    return replace(built, code=(*built.code, f'model.set_submodule("{path}", {as_code(head)})'))


def shaped_like(built: Built, tensors: Tensors) -> Built:
    """With the changes, newly initialised, that a user made to the architecture of `tensors`."""
    found = fit(built.arch, shapes_of(tensors), built.size)
    assert isinstance(found, Fit)  # they have been loaded into it before
    built = replace(built, code=(*built.code, *found.apply(built.network)))
    return with_new_head(built, 1) if found.outputs == 1 and not found.head else built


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
        f"These {_spoken(arch)} weights are for {height} × {width} pixels, not {size[0]} × {size[1]}: "
        f"{misfit.reason}."
    )


def _load_own(arch: str, tensors: Tensors, size: Size | None, classes: int) -> Built:
    network, code = catalog.construct(arch, outputs=classes, size=size)
    expected = shapes_of(network.state_dict())
    misfits = []
    for spelling in spellings(tensors):
        misfit = compare(expected, shapes_of(spelling))
        if misfit is None:
            _fill(network, spelling)
            return Built(network, arch, size or catalog.Usual().size, tuple(code))
        misfits.append(misfit)
    closest = max(misfits, key=lambda misfit: misfit.likeness)
    raise Refusal(f"The weights do not fit the network of {arch}: {closest.reason}.")


def _fill(network: nn.Module, tensors: Tensors) -> None:
    own = network.state_dict()
    network.load_state_dict({key: tensors.get(key, own[key]) for key in own})
    network.float().eval()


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


def _spoken(arch: str) -> str:
    library, _, name = arch.partition(":")
    return arch if is_factory(arch) else f"{library}'s {name}"
