"""A user's network behind the one interface that the method needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from conceptloop.errors import Refusal

# "squashed" is a last softmax or sigmoid; "shares" are probabilities that were made in some other way.
Ending = Literal["logits", "squashed", "shares"]

_SQUASHES = {functional.softmax, torch.softmax, Tensor.softmax, torch.sigmoid, Tensor.sigmoid}
_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow's and torchvision's greyscale


class Classifier(nn.Module):
    """Maps RGB pictures `[B, 3, H, W]` in 0..1 to one logit per class.

    `network` keeps the user's own keys, so its `state_dict()` is what they take home. It may return logits
    or probabilities, bare or in a tuple, dict or object; `width`, its number of outputs, helps to find them.
    One value in `mean` and `std` stands for a network with one input channel. A single logit `y` becomes
    `(0, y)`. Of a network with several yes/no outputs, `target` is the one that counts as that single logit.
    `order` gives each class's output, where the network has them in another order. Pictures are resized to
    `size`, where the network has another input size than theirs.
    """

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(
        self,
        network: nn.Module,
        *,
        mean: Sequence[float],
        std: Sequence[float],
        target: int | None = None,
        width: int | None = None,
        order: Sequence[int] = (),
        size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.target, self.size, self.reader = network, target, size, Reader(width)
        for name, values in (("mean", mean), ("std", std), ("luma", _LUMA)):
            self.register_buffer(name, torch.tensor(values).float().view(1, -1, 1, 1), persistent=False)
        self.order: Tensor | None
        self.register_buffer("order", torch.tensor(order) if len(order) else None, persistent=False)
        # `passes.fast_passes` changes these for a while, where the network takes it.
        self.layout = torch.contiguous_format
        self.reduced = False  # bfloat16
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.network.modules():
            # Inception and GoogLeNet would run auxiliary heads, which small pictures break.
            if getattr(module, "aux_logits", False):
                module.training = False
        return self

    def load_state_dict(self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        return super().load_state_dict(with_versions(self, state_dict), *arguments, **options)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.logits_of(self.outputs(pictures))

    def outputs(self, pictures: Tensor) -> Tensor:
        """The logits of all of the network's outputs, `[B, outputs]`."""
        if self.size and pictures.shape[2:] != self.size:
            pictures = nn.functional.interpolate(pictures, self.size, mode="bilinear", antialias=True)
        if self.mean.shape[1] == 1:
            pictures = (pictures * self.luma).sum(1, keepdim=True)
        inputs = ((pictures - self.mean) / self.std).contiguous(memory_format=self.layout)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.reduced, cache_enabled=False):
            return self.reader(self.network, inputs)

    def logits_of(self, outputs: Tensor) -> Tensor:
        logits = outputs if self.target is None else outputs[:, self.target, None]
        logits = nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
        return logits if self.order is None else logits.index_select(1, self.order)


def with_versions(module: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors with the version numbers that a real state dict carries. MNASNet loads none without."""
    state = module.state_dict()
    state.clear()
    state.update(tensors)
    return state


class Reader:
    """Runs a network and gives its logits, `[B, outputs]`. The first pass shows how the network ends.

    A last softmax or sigmoid is read at its input. The logarithm of its output would not do: a sure model
    gives exactly 1, where the gradient is 0.
    """

    def __init__(self, width: int | None = None) -> None:
        self._width = width
        self._endings: dict[bool, Ending] = {}  # by mode, as some networks squash only outside training
        self.access = ""  # Python that takes the figures out of what the network returns

    @property
    def probabilities(self) -> bool:
        """Whether the network itself gives them, as far as passes outside training have shown."""
        return self._endings.get(False, "logits") != "logits"

    def __call__(self, network: nn.Module, inputs: Tensor) -> Tensor:
        ending, last = self._endings.get(network.training), _LastSquash()
        with last if ending in (None, "squashed") else nullcontext():
            returned = network(inputs)
        access, figures = self._find(returned, inputs.shape[0])
        if not network.training:
            self.access = access
        if ending is None:
            ending = self._endings[network.training] = _ending(figures, last)
        if ending == "squashed":
            return last.before.reshape(figures.shape).float()
        return figures.clamp(min=1e-30).log() if ending == "shares" else figures

    def _find(self, returned: object, count: int) -> tuple[str, Tensor]:
        """Of several tensors, the one of the right width, or called logits, or else the narrowest."""
        found = [
            (access, tensor.reshape(count, -1))
            for access, tensor in _tensors(returned, "")
            if tensor.is_floating_point() and (tensor.shape[0] == count if tensor.dim() else count == 1)
        ]
        if not found:
            raise Refusal(
                f"The model must return its logits, with a row for each image, not {type(returned).__name__}."
            )

        def rank(item: tuple[str, Tensor]) -> tuple[bool, bool, int]:
            access, width = item[0], item[1].shape[1]
            wrong = self._width is not None and max(2, width) != max(2, self._width)
            return wrong, not access.strip("']").endswith((".logits", "'logits")), width

        access, figures = min(found, key=rank)
        return access, figures.float()


class _LastSquash(TorchFunctionMode):
    before = after = torch.empty(0)

    def __torch_function__(
        self, func: Callable, _types: object, args: Sequence = (), kwargs: Mapping | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SQUASHES and args:
            self.before, self.after = args[0], result
        return result


def _ending(figures: Tensor, last: _LastSquash) -> Ending:
    if last.after.numel() == figures.numel() and last.after.float().reshape(figures.shape).equal(figures):
        return "squashed"
    whole = ((figures.sum(1) - 1).abs() < 1e-4).all()
    return "shares" if figures.shape[1] > 1 and whole and (figures >= 0).all() else "logits"


def _tensors(value: object, access: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield access, value
    elif isinstance(logits := getattr(value, "logits", None), Tensor):
        yield f"{access}.logits", logits
    elif isinstance(value, Mapping | tuple | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{access}[{key!r}]")
