"""The activation maps that make up a pixel's descriptor: which they are, and how they are read."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.passes import Size, fast_passes

# A layer is a module's name, with `@n` for its n-th call in one pass, or this: the picture's own colours.
PIXELS = "@pixels"

_DEPTHS = 4  # layers to take from a network that keeps one resolution throughout
_PATCHES = range(2, 65)
_EXTRA_TOKENS = 8  # class, distillation and register tokens, which come first


def find_layers(model: Classifier, size: Size) -> list[str]:
    """The last map at each of the network's resolutions, from fine to coarse, found by one traced pass."""
    found: dict[int, list[str]] = {}
    modules, size = dict(model.network.named_modules()), model.size or size

    def note(layer: str, output: object) -> None:
        grid = _as_map(output, size)
        # Attention weights have the shape of a map, and come out of these modules.
        attention = isinstance(modules[_module(layer)], nn.Dropout | nn.Softmax)
        if grid is not None and len(grid) == 2 and not attention:
            found.setdefault(round(math.log2(size[0] / grid.shape[2])), []).append(layer)

    with fast_passes(model, size, exact=True), _watching(model, list(modules), note), torch.no_grad():
        model(torch.zeros(2, 3, *size, device=model.device))
    if not found:
        raise Refusal("This network has no inner feature maps, so concepts cannot be located in its images.")
    if len(found) > 1:
        return [found[stride][-1] for stride in sorted(found)]
    (layers,) = found.values()
    blocks = [layer for layer in layers if layer[-1].isdigit() and layer.count(".") <= 2] or layers
    return list(dict.fromkeys(blocks[len(blocks) * depth // _DEPTHS] for depth in range(_DEPTHS)))


@contextmanager
def tapped(
    model: Classifier, layers: Sequence[str], pictures: Tensor, read: Callable[[int, Tensor], Tensor]
) -> Iterator[dict[int, Tensor]]:
    """Collects `read(index, map)` for each layer during one pass over `pictures`.

    `read` runs at once, so it sees a map before an in-place operation can overwrite it.
    """
    results: dict[int, Tensor] = {}
    size = model.size or (pictures.shape[2], pictures.shape[3])

    def keep(layer: str, output: object, size: Size = size) -> None:
        if layer in layers and (grid := _as_map(output, size)) is not None:
            with torch.no_grad(), torch.autocast(grid.device.type, enabled=False):
                results[layers.index(layer)] = read(layers.index(layer), grid.detach().float())

    if PIXELS in layers:
        keep(PIXELS, colours(pictures.detach()), (pictures.shape[2], pictures.shape[3]))
    with _watching(model, [_module(layer) for layer in layers if layer != PIXELS], keep):
        yield results
    if missing := [layer for index, layer in enumerate(layers) if index not in results]:
        raise Refusal(f"These layers give no feature map for pictures of this size: {', '.join(missing)}.")


def colours(pictures: Tensor) -> Tensor:
    """Brightness and two opponent colours: in red, green and blue, brightness would drown the colour."""
    red, green, blue = pictures.unbind(1)
    channels = [(red + green + blue) / 3, red - green, (red + green) / 2 - blue]
    return torch.stack(channels, -1).permute(0, 3, 1, 2)


def _module(layer: str) -> str:
    return layer.partition("@")[0]


@contextmanager
def _watching(model: Classifier, names: Sequence[str], see: Callable[[str, object], None]) -> Iterator[None]:
    calls: Counter[str] = Counter()

    def hook(name: str) -> Callable[[nn.Module, object, object], None]:
        def call(_module: nn.Module, _inputs: object, output: object) -> None:
            calls[name] += 1
            see(name if calls[name] == 1 else f"{name}@{calls[name]}", output)

        return call

    with ExitStack() as hooks:
        for name in dict.fromkeys(names):
            hooks.enter_context(model.network.get_submodule(name).register_forward_hook(hook(name)))
        yield


def _as_map(output: object, size: Size) -> Tensor | None:
    """A module's output as `[B, C, h, w]`, whether it holds channels first, channels last or tokens."""
    if isinstance(output, tuple) and output:  # as the blocks of transformers give it
        output = output[0]
    if not isinstance(output, Tensor):
        return None
    height, width = size

    def covers_picture(rows: int, columns: int) -> bool:
        slack = 0 if height == width else max(height, width)
        return rows * columns > 1 and rows <= height and abs(rows * width - columns * height) <= slack

    if output.dim() == 4:
        if covers_picture(*output.shape[2:]):
            return output
        return output.permute(0, 3, 1, 2) if covers_picture(*output.shape[1:3]) else None
    if output.dim() == 3:
        for patch in _PATCHES:
            rows, columns = height // patch, width // patch
            extra = output.shape[1] - rows * columns
            if height % patch == 0 and rows * columns > 1 and 0 <= extra <= _EXTRA_TOKENS:
                return output[:, extra:].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    return None
