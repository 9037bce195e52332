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
        if (
            func is functional.conv2d
            and len(args) == 7
            and all(isinstance(size, tuple) for size in args[3:6])
        ):
            inputs, weight, bias, *shape = args
            if torch.is_autocast_enabled(device := inputs.device.type):
                inputs, weight = (part.to(torch.get_autocast_dtype(device)) for part in (inputs, weight))
            outputs = _Convolution.apply(inputs, weight, shape)
            return outputs if bias is None else outputs + bias.to(outputs.dtype).view(-1, 1, 1)
        named = kwargs or {}
        if func is functional.batch_norm and named["training"] and args[0].dim() == 4:
            settings = [named[name] for name in ("weight", "bias", "momentum", "eps")]
            if all(setting is not None for setting in settings):
                return _BatchNorm.apply(*args, *settings)
        if func is functional.relu:
            return _Relu.apply(*args, named["inplace"])
        if func is functional.max_pool2d and args[0].dim() == 4:
            stride = named["stride"] or args[1]
            return _MaxPool.apply(*args, stride, named["padding"], named["dilation"], named["ceil_mode"])
        return func(*args, **named)


class _Relu(torch.autograd.Function):
    """It has no curvature, for which PyTorch would fill a whole map with zeros and add that."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, in_place: bool) -> Tensor:
        if in_place:
            ctx.mark_dirty(inputs)
        ctx.save_for_backward(outputs := functional.relu(inputs, in_place))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(*gradients, ctx.saved_tensors[0].detach(), 0), None


class _MaxPool(torch.autograd.Function):
    """No curvature either."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, *shape: Any) -> Tensor:
        outputs, places = torch.ops.aten.max_pool2d_with_indices(inputs, *shape)
        ctx.save_for_backward(inputs, places)
        ctx.shape = shape
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, places = ctx.saved_tensors
        back = torch.ops.aten.max_pool2d_with_indices_backward(
            *gradients, inputs.detach(), *ctx.shape, places
        )
        return back, *[None] * len(ctx.shape)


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


class _BatchNorm(torch.autograd.Function):
    """In training mode. PyTorch's own second derivative goes over each map many times."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, means: Tensor | None, variances: Tensor | None, *rest: Any
    ) -> Tensor:
        weight, bias, momentum, eps = rest
        outputs, mean, scale = torch.native_batch_norm(
            inputs, weight, bias, means, variances, True, momentum, eps
        )
        ctx.save_for_backward(inputs, weight, mean, scale)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # as for a convolution, only the gradient to the pictures is asked for
            return _BatchNormSlope.apply(*gradients, *ctx.saved_tensors), *[None] * 6
        to_inputs, to_weight, to_bias = _through_norm(*gradients, *ctx.saved_tensors)
        return to_inputs, None, None, to_weight, to_bias, None, None


class _BatchNormSlope(torch.autograd.Function):
    """The gradient to the input, `w s P(g)`, where `s` is 1 / the spread and `z` the standardised input.

    Per channel, `P(u) = u - mean(u) - z mean(u z)`. `P` is symmetric, so `h` goes back to `g` as `w s P(h)`.
    With `q = mean(h P(g))`, it goes to the input as `-w s² (q z + mean(g z) P(h) + mean(h z) P(g))`.
    """

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *norm: Tensor) -> Tensor:
        slope, along, total = _through_norm(gradient, *norm)
        ctx.save_for_backward(gradient, slope, along, total, *norm)
        return slope

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (h,), (g, slope, g_along, g_total, inputs, weight, mean, scale) = gradients, ctx.saved_tensors
        to_gradient, h_along, h_total = _through_norm(h, inputs, weight, mean, scale)
        count = inputs.numel() // len(weight)
        # The gradient to the weight, for an input that is already standardised, is a sum of products.
        products = _through_norm(h, g, weight, torch.zeros_like(mean), torch.ones_like(scale), slope=False)[1]
        q = (products - (g_total * h_total + g_along * h_along) / count) / count
        to_inputs = functional.batch_norm(
            inputs, mean, torch.ones_like(mean), -weight * scale**3 * q, eps=1e-12
        )
        for factor, values in ((g_along, to_gradient), (h_along, slope)):
            to_inputs.addcmul_(values, (-scale * factor / count).to(values.dtype).view(-1, 1, 1))
        return to_gradient, to_inputs, scale * count * q, None, None


def _through_norm(
    gradient: Tensor, inputs: Tensor, weight: Tensor, mean: Tensor, scale: Tensor, *, slope: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """`w s P(gradient)`, and per channel `Σ gradient z` and `Σ gradient`."""
    return torch.ops.aten.native_batch_norm_backward(
        gradient, inputs, weight, None, None, mean, scale, True, 0.0, [slope, True, True]
    )
