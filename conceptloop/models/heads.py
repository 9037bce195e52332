"""A head that a user made of linear layers and norms, rebuilt from the names and shapes of its weights."""

import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from torch import nn

from conceptloop.models.spec import Activation

Shapes = dict[str, tuple[int, ...]]

_MOST = 8  # layers with weights
_KINDS: dict[tuple, type[nn.Module]] = {  # by the dimensions of its weight, and its other tensors
    (2,): nn.Linear,
    (2, "bias"): nn.Linear,
    (1, "bias"): nn.LayerNorm,
    (1, "bias", "running_mean", "running_var"): nn.BatchNorm1d,
}
_ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "relu_before_norm": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "hardswish": nn.Hardswish,
    "mish": nn.Mish,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "none": nn.Identity,
}


@dataclass(frozen=True)
class Layer:
    name: str  # empty if the head is this layer itself
    kind: type[nn.Module]
    inputs: int
    outputs: int
    bias: bool

    def build(self) -> nn.Module:
        if self.kind is nn.Linear:
            return nn.Linear(self.inputs, self.outputs, self.bias)
        return self.kind(self.inputs)


@dataclass(frozen=True)
class Head:
    layers: tuple[Layer, ...]  # in the order of a pass
    after_linear: bool = False  # it is fed by a linear layer of the backbone

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def activations(self) -> list[Activation]:
        """Those that the weights leave open, the likeliest first. None, if there is no room for one."""
        rooms = self._rooms()
        either_side = any(len(room) > 1 for room in rooms)
        return [name for name in _ACTIVATIONS if rooms and (name != "relu_before_norm" or either_side)]

    def build(self, activation: Activation) -> nn.Module:
        """Other layers without weights are taken for dropout, which does nothing to a prediction."""
        places = {room[0 if activation == "relu_before_norm" else -1] for room in self._rooms()}
        modules: OrderedDict[str, nn.Module] = OrderedDict()
        for place, layer in enumerate(self.layers):
            if place in places:
                name = str(len(modules)) if self._numbered else f"before_{layer.name}"
                modules[name] = _ACTIVATIONS[activation]()
            while self._numbered and len(modules) < int(layer.name):
                modules[str(len(modules))] = nn.Identity()
            modules[layer.name] = layer.build()
        return modules[""] if "" in modules else nn.Sequential(modules)

    @property
    def _numbered(self) -> bool:
        return all(layer.name.isdecimal() for layer in self.layers)

    def _rooms(self) -> list[list[int]]:
        """For each pair of linear layers, the layers before which an activation could stand."""

        def has_room(place: int) -> bool:
            if not self._numbered:
                return bool(self.layers[place].name)
            return int(self.layers[place].name) > (int(self.layers[place - 1].name) + 1 if place else 0)

        linear = [place for place, layer in enumerate(self.layers) if layer.kind is nn.Linear]
        pairs = pairwise([-1] * self.after_linear + linear)
        return [room for one, next_ in pairs if (room := list(filter(has_room, range(one + 1, next_ + 1))))]


def read_head(shapes: Shapes, inputs: int) -> Head | None:
    """The shapes as a chain of layers that takes `inputs` features, if they are that."""
    grouped: dict[str, Shapes] = defaultdict(dict)
    for key, shape in shapes.items():
        name, _, part = key.rpartition(".")
        grouped[name][part] = shape
    layers = [layer for name, parts in grouped.items() if (layer := _layer(name, parts))]
    if not 0 < len(layers) == len(grouped) <= _MOST or (len(layers) > 1 and "" in grouped):
        return None
    # By name and width alone, as a safetensors file does not keep the order of its keys.
    layers.sort(key=lambda each: (_numbers(each.name), each.kind is not nn.Linear, each.name))
    chain = _chain(layers, inputs)
    in_order = chain == layers or not any(name.isdecimal() for name in grouped)
    return Head(tuple(chain)) if chain and in_order else None


def _numbers(name: str) -> list[float]:
    """`fc1` comes before `fc2`, and both before `out`."""
    return [float(number) for number in re.findall(r"\d+", name)] or [float("inf")]


def _layer(name: str, parts: Shapes) -> Layer | None:
    if not re.fullmatch(r"\d{1,2}|([A-Za-z_]\w*)?", name, re.ASCII):
        return None
    weight = parts.get("weight", ())
    kind = _KINDS.get((len(weight), *sorted(parts.keys() - {"weight"})))
    if kind is None or any(shape != weight[:1] for part, shape in parts.items() if part != "weight"):
        return None
    return Layer(name, kind, weight[-1], weight[0], "bias" in parts)


def _chain(layers: list[Layer], inputs: int) -> list[Layer] | None:
    """The first order in which each layer takes what the one before it gives, and a linear one ends."""
    if len(layers) == 1:
        return layers if layers[0].inputs == inputs and layers[0].kind is nn.Linear else None
    for layer in layers:
        others = [other for other in layers if other is not layer]
        if layer.inputs == inputs and (rest := _chain(others, layer.outputs)):
            return [layer, *rest]
    return None
