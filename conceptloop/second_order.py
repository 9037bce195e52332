"""Stand-ins for the operations whose second derivative PyTorch lacks, or computes slowly."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode


@contextmanager
def twice_differentiable() -> Iterator[None]:
    """For a pass whose gradient to the input is to be differentiated again. The results are the same."""
    with sdpa_kernel(SDPBackend.MATH), _StandIns():  # fused attention has no second derivative
        yield


class _StandIns(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable, _types: object, args: Sequence = (), kwargs: Mapping | None = None
    ) -> Any:
        if func is functional.hardsigmoid:  # MobileNetV3's gate has no second derivative either
            return functional.relu6(args[0] + 3) / 6
        # This is how `nn.Conv2d` calls it; padding by name is left to PyTorch.
        if func is functional.conv2d and len(args) == 7 and all(isinstance(own, tuple) for own in args[3:6]):
            inputs, weight, bias, *shape = args
            if torch.is_autocast_enabled(device := inputs.device.type):
                inputs, weight = (own.to(torch.get_autocast_dtype(device)) for own in (inputs, weight))
            outputs = _Convolution.apply(inputs, weight, shape)
            return outputs if bias is None else outputs + bias.to(outputs.dtype).view(-1, 1, 1)
        return func(*args, **(kwargs or {}))


class _Convolution(torch.autograd.Function):
    """Its gradient to the input is written as a transposed convolution, which has a fast derivative.

    PyTorch's own second derivative convolves with a whole feature map as the kernel.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, shape: list) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.shape = shape
        return functional.conv2d(inputs, weight, None, *shape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (inputs, weight), (gradient,) = ctx.saved_tensors, gradients
        stride, padding, dilation, groups = ctx.shape
        if not torch.is_grad_enabled():
            wanted = [*ctx.needs_input_grad[:2], False]
            to_inputs, to_weight, _ = torch.ops.aten.convolution_backward(
                gradient, inputs, weight, None, stride, padding, dilation, False, [0, 0], groups, wanted
            )
            return to_inputs, to_weight, None
        # A graph is being built, so this is the gradient to the pictures: the weight's is not asked for.
        sizes = zip(inputs.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        unreached = [
            (side + 2 * pad - gap * (kernel - 1) - 1) % step for side, kernel, step, pad, gap in sizes
        ]
        to_inputs = functional.conv_transpose2d(
            gradient, weight, None, stride, padding, unreached, groups, dilation
        )
        return to_inputs, None, None
