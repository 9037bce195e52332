"""Whether weights fit an architecture, allowing for the changes that users make to one: another number of
input channels, another head, fewer auxiliary heads, and a module around the backbone and its head."""

import math
import re
from collections import Counter, OrderedDict
from dataclasses import dataclass, replace

from torch import nn

from conceptloop.images.entries import plural
from conceptloop.images.framing import Size
from conceptloop.models.catalog import skeleton
from conceptloop.models.heads import Head, Shapes, read_head
from conceptloop.models.spec import Activation
from conceptloop.models.weights import Tensors

Auxiliaries = tuple[tuple[str, Head | None], ...]  # by path: its new last layer, or None if it is gone

_ANY = 12_347  # a number of outputs that no layer has otherwise, so that the head stands out
_AUXILIARY = ("AuxLogits", "aux1", "aux2")  # Inception's and GoogLeNet's


@dataclass(frozen=True)
class Fit:
    arch: str
    outputs: int  # to build the architecture with
    stem: tuple[str, int, bool] | None  # the first convolution's path, channels and bias, if changed
    head: tuple[str, Head] | None  # the path of the layer that it replaces, which is empty if it follows it
    auxiliaries: Auxiliaries = ()
    wrapper: tuple[str, str] | None = None  # the names of the backbone and of the head beside it

    @property
    def head_path(self) -> str:
        return self.wrapper[1] if self.wrapper else self.head[0] if self.head else ""

    def apply(self, network: nn.Module, activation: Activation = "relu") -> tuple[nn.Module, list[str]]:
        """The changed network, and the changes as lines of Python."""
        changes: dict[str, nn.Module] = {}
        if self.stem:
            path, channels, bias = self.stem
            changes[path] = _with_channels(network.get_submodule(path), channels, bias)
        changes |= {path: head.build(activation) for path, head in self.auxiliaries if head}
        head = self.head[1].build(activation) if self.head else nn.Identity()
        if self.head and self.head[0]:
            changes[self.head[0]] = nn.Identity() if self.wrapper else head
        for path, module in changes.items():
            network.set_submodule(path, module)
        code = [f'model.set_submodule("{path}", {as_code(module)})' for path, module in changes.items()]
        for name in (name for name, kept in self.auxiliaries if not kept):
            setattr(network, name, None)
            network.aux_logits = False  # type: ignore[assignment]
            code.append(f"model.{name}, model.aux_logits = None, False")
        if self.wrapper:
            network = nn.Sequential(OrderedDict(zip(self.wrapper, (network, head), strict=True)))
            code.append(
                f"model = {_sequence(dict(zip(self.wrapper, ('model', as_code(head)), strict=True)))}"
            )
        return network, code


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
    plain, names = _fit_network(arch, network, given), wrapper_names(given)
    if isinstance(plain, Fit) or names is None:
        return plain
    wrapped = _fit_wrapped(arch, network, given, names)
    return wrapped if isinstance(wrapped, Fit) or wrapped.likeness > plain.likeness else plain


def _fit_wrapped(arch: str, network: nn.Module, given: Shapes, names: tuple[str, str]) -> Fit | Misfit:
    inner, outer = (_under(given, name) for name in names)
    result = _fit_network(arch, network, inner)
    if isinstance(result, Fit):  # the backbone kept its own last layer
        head = read_head(outer, result.outputs)
        if head is None or result.head:
            return Misfit(f"“{names[1]}” is no head for the outputs of “{names[0]}”", 1)
        return replace(result, head=("", replace(head, after_linear=True)), wrapper=names)
    for path in _head_paths(network, shapes_of(network.state_dict())):
        moved = _fit_network(arch, network, inner | {f"{path}.{key}": shape for key, shape in outer.items()})
        if isinstance(moved, Fit) and not _under(inner, path):
            inputs = next(iter(_under(shapes_of(network.state_dict()), path).values()))[-1]
            if head := read_head(outer, inputs):
                return replace(moved, head=(path, head), wrapper=names)
    return result


def wrapper_names(given: Shapes) -> tuple[str, str] | None:
    """The two parts of what may be a module around a backbone and a head."""
    tops = Counter(key.partition(".")[0] for key in given)
    if len(tops) != 2 or not all(name.isidentifier() or name.isdecimal() for name in tops):
        return None
    (backbone, _), (head, _) = tops.most_common()
    return backbone, head


def backbone_of(given: Shapes) -> Shapes:
    names = wrapper_names(given)
    return _under(given, names[0]) if names else given


def _fit_network(arch: str, network: nn.Module, given: Shapes) -> Fit | Misfit:
    expected = shapes_of(network.state_dict())
    stem = _fit_stem(network, expected, given)
    auxiliaries = _fit_auxiliaries(network, expected, given)
    outputs, head = _fit_head(network, expected, given)
    return compare(_with_outputs(expected, outputs), given) or Fit(arch, outputs, stem, head, auxiliaries)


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
    given = given | backbone_of(given)
    for positions, patch in (("encoder.pos_embedding", "conv_proj"), ("pos_embed", "patch_embed.proj")):
        if len(given.get(positions, ())) == 3 and len(given.get(f"{patch}.weight", ())) == 4:
            side = math.isqrt(given[positions][1]) * given[f"{patch}.weight"][-1]
            return side, side
    return None


def as_code(module: nn.Module) -> str:
    if isinstance(module, nn.Sequential):
        return _sequence({name: as_code(child) for name, child in module.named_children()})
    if isinstance(module, nn.BatchNorm1d | nn.LayerNorm):
        return f"nn.{type(module).__name__}({len(module.weight)})"
    return f"nn.{module!r}"


def _sequence(parts: dict[str, str]) -> str:
    if list(parts) == [str(place) for place in range(len(parts))]:
        return f"nn.Sequential({', '.join(parts.values())})"
    return f"nn.Sequential(OrderedDict([{', '.join(f'({name!r}, {code})' for name, code in parts.items())}]))"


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


def _fit_auxiliaries(network: nn.Module, expected: Shapes, given: Shapes) -> Auxiliaries:
    """Changes `expected` for auxiliary heads that are gone, or that kept another number of outputs."""
    found: list[tuple[str, Head | None]] = []
    for name in _AUXILIARY:
        wanted = _under(expected, name)
        if wanted and not _under(given, name):
            found.append((name, None))
            for key in wanted:
                del expected[f"{name}.{key}"]
        elif last := _last_layer(wanted):
            path = f"{name}.{last}"
            if head := read_head(_under(given, path), expected[f"{path}.weight"][1]):
                found.append((path, head))
                _swap(expected, given, path)
    return tuple(found)


def _last_layer(expected: Shapes) -> str:
    return next((key for key in reversed(expected) if expected[key][:1] == (_ANY,)), "").rpartition(".")[0]


def _head_paths(network: nn.Module, expected: Shapes) -> list[str]:
    """What users replace: the last layer, or the `Sequential` around it."""
    last = _last_layer(expected)
    parent = last.rpartition(".")[0]
    return [last, parent] if parent and isinstance(network.get_submodule(parent), nn.Sequential) else [last]


def _fit_head(network: nn.Module, expected: Shapes, given: Shapes) -> tuple[int, tuple[str, Head] | None]:
    """The number of outputs, and the head to put in, for which `expected` is changed."""
    paths = _head_paths(network, expected)
    outputs = next(iter(given.get(f"{paths[0]}.weight", ())), 0)
    whole = _under(expected, paths[-1])
    if _with_outputs(whole, outputs) == _under(given, paths[-1]):
        return outputs, None
    for path in paths:
        kept = (f"{paths[-1]}.{key}" for key in whole if not f"{paths[-1]}.{key}".startswith(f"{path}."))
        inputs = next(iter(_under(expected, path).values()), ())[1:]
        head = read_head(_under(given, path), inputs[0]) if len(inputs) == 1 else None
        if head and all(given.get(key) == expected[key] for key in kept):
            _swap(expected, given, path)
            return head.outputs, (path, head)
    return outputs, None


def _swap(expected: Shapes, given: Shapes, path: str) -> None:
    for key in _under(expected, path):
        del expected[f"{path}.{key}"]
    expected |= {f"{path}.{key}": shape for key, shape in _under(given, path).items()}


def _with_outputs(shapes: Shapes, outputs: int) -> Shapes:
    return {key: tuple(outputs if n == _ANY else n for n in shape) for key, shape in shapes.items()}


def _under(shapes: Shapes, path: str) -> Shapes:
    return {
        key.removeprefix(f"{path}."): shape for key, shape in shapes.items() if key.startswith(f"{path}.")
    }


def _with_channels(conv: nn.Module, channels: int, bias: bool) -> nn.Module:
    options = {name: getattr(conv, name) for name in ("kernel_size", "stride", "padding", "dilation")}
    return type(conv)(channels, conv.out_channels, bias=bias, **options)
