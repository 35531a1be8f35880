"""A smoothed backward pass: the network is unchanged going forward, and soft going back.

A ReLU's derivative, like a max-pool's choice, flips with the slightest change of view, so one
view's gradient says little about the next. With a sigmoid and a softmax in their places, a single
view's gradient already resembles the mean over its neighbours. Their widths come from each
channel's own spread, view by view, so one setting means the same in any network.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_SAMPLE_SIDE = 8
_LEAST_PLACES = 9
_LARGEST_EXPONENT = 30
_ATTENTION_DAMPING = 1.0
_BRANCH_DAMPING = 2.0


# Each takes an activation's own arguments after `width`, and tends to its derivative as the width
# goes to zero.
def _soft_relu(x: Tensor, width: Tensor, inplace: bool = False) -> Tensor:
    return (x * width.reciprocal().to(x.dtype)).sigmoid_()


def _soft_leaky_relu(
    x: Tensor, width: Tensor, negative_slope: float = 0.01, inplace: bool = False
) -> Tensor:
    return _soft_relu(x, width).mul_(1 - negative_slope).add_(negative_slope)


def _soft_hardtanh(
    x: Tensor, width: Tensor, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Tensor:
    return _soft_relu(x - min_val, width).sub_(_soft_relu(x - max_val, width))


def _soft_relu6(x: Tensor, width: Tensor, inplace: bool = False) -> Tensor:
    return _soft_hardtanh(x, width, 0, 6)


def _soft_silu(x: Tensor, width: Tensor, inplace: bool = False) -> Tensor:
    stretch = (1 + width.square()).rsqrt().to(x.dtype)
    return torch.ops.aten.silu_backward(x.new_ones(()).expand_as(x), x * stretch)


_SOFT_DERIVATIVES: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.relu: _soft_relu,
    torch.relu: _soft_relu,
    torch.relu_: _soft_relu,
    Tensor.relu: _soft_relu,
    Tensor.relu_: _soft_relu,
    functional.leaky_relu: _soft_leaky_relu,
    functional.hardtanh: _soft_hardtanh,
    functional.relu6: _soft_relu6,
    functional.silu: _soft_silu,
}
_OTHERS = (
    functional.max_pool2d,
    functional.avg_pool2d,
    functional.gelu,
    functional.scaled_dot_product_attention,
)


class _SoftActivation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, activate: Callable[..., Tensor], derivative: Tensor) -> Tensor:
        ctx.save_for_backward(derivative)
        result = activate(x)
        if result is x:
            ctx.mark_dirty(x)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient * ctx.saved_tensors[0], None, None


class _SoftMaxPool(torch.autograd.Function):
    """Shares each window's gradient in proportion to `weights`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pooled: Tensor, weights: Tensor, window: Any) -> Tensor:
        ctx.save_for_backward(weights)
        ctx.window = window
        return pooled.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        (weights,) = ctx.saved_tensors
        summing: list[Any] = [*ctx.window, True, 1]  # count the padding, and divide by 1
        shares = gradient / functional.avg_pool2d(weights, *summing)
        spread = torch.ops.aten.avg_pool2d_backward(shares, weights, *summing)
        return spread.mul_(weights), None, None, None


class _BoxBlur(torch.autograd.Function):
    """The mean of each 3 x 3 window is its own transpose, and torch runs it faster forwards."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, 3, 1, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return functional.avg_pool2d(
            gradient.contiguous(memory_format=torch.channels_last), 3, 1, 1
        )


class SmoothedBackward(TorchFunctionMode):
    """`softness` is, for each view, the width in standard deviations of a channel.
    `some_exact` says whether any of them may be 0."""

    def __init__(self, softness: Tensor, some_exact: bool = True) -> None:
        super().__init__()
        self._softness = softness
        self._some_exact = some_exact

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_soft = func in _SOFT_DERIVATIVES or func in _OTHERS
        if not (is_soft and args and args[0].requires_grad and args[0].ndim > 1):
            return func(*args, **kwargs)
        if func is functional.max_pool2d:
            return self._max_pool(*args, **kwargs)
        if func is functional.avg_pool2d:
            is_box = (args[0].ndim, *args[1:], kwargs) == (
                4,
                {"kernel_size": 3, "stride": 1, "padding": 1},
            )
            return _BoxBlur.apply(args[0]) if is_box else func(*args, **kwargs)
        if func is functional.scaled_dot_product_attention:
            # Where attention goes changes from view to view.
            query, key = (self._damped(part, _ATTENTION_DAMPING) for part in args[:2])
            return func(query, key, *args[2:], **kwargs)
        if func is functional.gelu:
            # GELU is smooth already, and widening it does harm. It sits in the side branches of
            # residual networks, whose gradient is less steady than the shortcut's.
            return func(self._damped(args[0], _BRANCH_DAMPING), *args[1:], **kwargs)
        values = args[0].detach()
        _, width = self._mean_and_width(values)
        derivative = _SOFT_DERIVATIVES[func](values, width, *args[1:], **kwargs)
        return _SoftActivation.apply(args[0], lambda x: func(x, *args[1:], **kwargs), derivative)

    def _max_pool(
        self,
        x: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        window = kernel_size, stride or kernel_size, padding
        if dilation not in (1, (1, 1)):
            return functional.max_pool2d(x, *window, dilation, ceil_mode)
        values = x.detach()
        mean, width = self._mean_and_width(values)
        weights = torch.addcdiv(-mean / width, values, width)
        weights = weights.clamp_(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp_()
        pooled = functional.max_pool2d(values, *window, 1, ceil_mode)
        soft = _SoftMaxPool.apply(x, pooled, weights, (*window, ceil_mode))
        if self._some_exact:  # the clamp keeps a softmax of no width from being a maximum
            return soft.where(
                self._softness_of(x) > 0, functional.max_pool2d(x, *window, 1, ceil_mode)
            )
        return soft

    def _damped(self, x: Tensor, damping: float) -> Tensor:
        """`x` itself, passing back only a share of the gradient."""
        share = (1 + damping * self._softness_of(x)).reciprocal().to(x.dtype)
        return _SoftActivation.apply(x, lambda x: x.view_as(x), share)

    def _softness_of(self, x: Tensor) -> Tensor:
        # Some layers fold windows or heads into the batch axis, and then lose track of the views.
        softness = self._softness if len(x) == len(self._softness) else self._softness.mean()
        return softness.view(-1, *[1] * (x.ndim - 1))

    def _mean_and_width(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = _channel_moments(x)
        width = variance.sqrt_() * self._softness_of(x)
        return mean.to(x.dtype), width.clamp_(min=1e-8).to(x.dtype)


def _channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Over the places in each view, from a sample of them. With too few, over the channels."""
    channels_first = x.ndim == 4 and (x.shape[2] == x.shape[3] or x.shape[1] != x.shape[2])
    axes = (2, 3) if channels_first else tuple(range(1, x.ndim - 1))
    if math.prod(x.shape[axis] for axis in axes) < _LEAST_PLACES:
        axes = tuple(range(1, x.ndim))
    elif len(axes) == 2:
        strides = (max(1, x.shape[a] // _SAMPLE_SIDE) if a in axes else 1 for a in range(4))
        x = x[tuple(slice(stride // 2, None, stride) for stride in strides)]
    x = x.float()
    mean = x.mean(axes, keepdim=True)
    return mean, (x - mean).square_().mean(axes, keepdim=True)
