"""Whether weights fit an architecture, allowing for the two changes that users make to one:
another number of input channels, and another head."""

import math
import re
from dataclasses import dataclass

from torch import nn

from conceptloop.images.entries import plural
from conceptloop.images.framing import Size
from conceptloop.models.catalog import skeleton
from conceptloop.models.weights import Tensors

Shapes = dict[str, tuple[int, ...]]

_ANY = 12_347  # a number of outputs that no layer has otherwise, so that the head stands out


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int
    bias: bool


@dataclass(frozen=True)
class Fit:
    arch: str
    outputs: int
    stem: tuple[str, int, bool] | None  # the first convolution's path, channels and bias, if changed
    head: (
        tuple[str, dict[int | None, Dense]] | None
    )  # its path, and its layers by place; None is no Sequential

    def apply(self, network: nn.Module) -> list[str]:
        """Makes the changes, and returns them as lines of Python."""
        changes: dict[str, nn.Module] = {}
        if self.stem:
            path, channels, bias = self.stem
            changes[path] = _with_channels(network.get_submodule(path), channels, bias)
        if self.head:
            changes[self.head[0]] = _head(self.head[1])
        for path, module in changes.items():
            network.set_submodule(path, module)
        return [f'model.set_submodule("{path}", {as_code(module)})' for path, module in changes.items()]


@dataclass(frozen=True)
class Misfit:
    reason: str
    likeness: float  # of the two sets of key names with their numbers left out, from 0 to 1


def shapes_of(tensors: Tensors) -> Shapes:
    # Batch norm's step counter changes no output, and checkpoints from before it existed lack it.
    return {
        key: tuple(value.shape) for key, value in tensors.items() if not key.endswith("num_batches_tracked")
    }


def fit(arch: str, given: Shapes, size: Size | None) -> Fit | Misfit:
    try:
        network = skeleton(arch, outputs=_ANY, size=size)
    except Exception as error:  # each architecture has its own way to object to a size
        return Misfit(f"it cannot be built ({error})", 0)
    expected = shapes_of(network.state_dict())
    stem = _fit_stem(network, expected, given)
    outputs, head = _fit_head(network, expected, given)
    expected = {key: tuple(outputs if n == _ANY else n for n in shape) for key, shape in expected.items()}
    return compare(expected, given) or Fit(arch, outputs, stem, head)


def compare(expected: Shapes, given: Shapes) -> Misfit | None:
    missing = [key for key in expected if key not in given]
    extra = [key for key in given if key not in expected]
    other = [key for key in expected if given.get(key, expected[key]) != expected[key]]
    reasons = []
    if missing:
        reasons.append(f"the file lacks {plural(len(missing), 'tensor')}, such as {missing[0]}")
    if extra:
        reasons.append(f"the file has {plural(len(extra), 'tensor')} too many, such as {extra[0]}")
    if other:
        reasons.append(f"{other[0]} has the shape {list(given[other[0]])}, not {list(expected[other[0]])}")
    if not reasons:
        return None
    wanted, found = ({re.sub(r"\d+", "", key) for key in shapes} for shapes in (expected, given))
    return Misfit("; ".join(reasons), len(wanted & found) / len(wanted | found))


def trained_size(given: Shapes) -> Size | None:
    """The input size that a vision transformer's position embedding was made for."""
    for positions, patch in (("encoder.pos_embedding", "conv_proj"), ("pos_embed", "patch_embed.proj")):
        if len(given.get(positions, ())) == 3 and len(given.get(f"{patch}.weight", ())) == 4:
            side = math.isqrt(given[positions][1]) * given[f"{patch}.weight"][-1]
            return side, side
    return None


def as_code(module: nn.Module) -> str:
    if isinstance(module, nn.Sequential):
        return f"nn.Sequential({', '.join(map(as_code, module))})"
    return f"nn.{module!r}"


def _fit_stem(network: nn.Module, expected: Shapes, given: Shapes) -> tuple[str, int, bool] | None:
    """Changes `expected` where the given first convolution differs only in its channels or bias."""
    path = next((path for path, module in network.named_modules() if isinstance(module, nn.Conv2d)), "")
    weight, bias = f"{path}.weight", f"{path}.bias"
    have, want = given.get(weight, ()), expected.get(weight, ())
    if len(have) != 4 or have[1] == want[1] or (have[0], *have[2:]) != (want[0], *want[2:]):
        return None
    expected[weight] = have
    expected.pop(bias, None)
    if bias in given:
        expected[bias] = have[:1]
    return path, have[1], bias in given


def _fit_head(
    network: nn.Module, expected: Shapes, given: Shapes
) -> tuple[int, tuple[str, dict[int | None, Dense]] | None]:
    """The number of outputs, and the head to put in, for which `expected` is changed."""
    last = next((key for key in reversed(expected) if expected[key][:1] == (_ANY,)), "").rpartition(".")[0]
    parent = last.rpartition(".")[0]
    paths = [last, parent] if isinstance(network.get_submodule(parent), nn.Sequential) and parent else [last]
    own = given.get(f"{last}.weight", ())
    outputs = own[0] if own else 0
    whole = _under(expected, paths[-1])
    if {key: tuple(outputs if n == _ANY else n for n in whole[key]) for key in whole} == _under(
        given, paths[-1]
    ):
        return outputs, None
    for path in paths:
        old, new = _under(expected, path), _under(given, path)
        layers = _dense_layers(new)
        inputs = next(iter(old.values()), ())[1:]
        rest_fits = all(
            given.get(f"{paths[-1]}.{key}") == whole[key]
            for key in whole
            if not f"{paths[-1]}.{key}".startswith(f"{path}.")
        )
        if layers and rest_fits and (next(iter(layers.values())).inputs,) == inputs:
            for key in old:
                del expected[f"{path}.{key}"]
            expected |= {f"{path}.{key}": shape for key, shape in new.items()}
            return [*layers.values()][-1].outputs, (path, layers)
    return outputs, None


def _under(shapes: Shapes, path: str) -> Shapes:
    return {
        key.removeprefix(f"{path}."): shape for key, shape in shapes.items() if key.startswith(f"{path}.")
    }


def _dense_layers(shapes: Shapes) -> dict[int | None, Dense] | None:
    """The shapes as one linear layer or a chain of them, if they are that."""
    if not all(re.fullmatch(r"(\d\.)?(weight|bias)", key) for key in shapes):
        return None
    layers: dict[int | None, Dense] = {}
    accounted: Shapes = {}
    for key in sorted(key for key in shapes if key.endswith("weight") and len(shapes[key]) == 2):
        outputs, inputs = accounted[key] = shapes[key]
        bias = key.replace("weight", "bias")
        if bias in shapes:
            accounted[bias] = (outputs,)
        layers[None if key == "weight" else int(key[0])] = Dense(inputs, outputs, bias in shapes)
    chain = list(layers.values())
    linked = all(first.outputs == second.inputs for first, second in zip(chain, chain[1:], strict=False))  # noqa: RUF007
    return layers if accounted == shapes and linked and (len(layers) == 1 or None not in layers) else None


def _head(layers: dict[int | None, Dense]) -> nn.Module:
    """Layers without weights leave no trace in a file. The first after a linear one is taken for a ReLU,
    and the others for dropout, which does nothing to a prediction."""
    linear = {place: nn.Linear(each.inputs, each.outputs, each.bias) for place, each in layers.items()}
    if None in linear:
        return linear[None]
    places = range(max(place or 0 for place in linear) + 1)
    return nn.Sequential(
        *(linear.get(place) or (nn.ReLU() if place - 1 in linear else nn.Identity()) for place in places)
    )


def _with_channels(conv: nn.Module, channels: int, bias: bool) -> nn.Module:
    options = {name: getattr(conv, name) for name in ("kernel_size", "stride", "padding", "dilation")}
    return type(conv)(channels, conv.out_channels, bias=bias, **options)
