"""A smoothed backward pass: activations are unchanged going forward, and soft going back.

A ReLU's derivative flips with the slightest change of view, so one view's gradient says little
about the next. With sigmoid(slope x) in its place, a single view's gradient already resembles the
mean over its neighbours. The slope is set from each channel's own spread, view by view, so it
means the same in any network.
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

# For each activation, the width w for which sigmoid(x / w) is closest to its own derivative.
_OWN_WIDTHS: dict[Callable[..., Any], float] = {
    functional.relu: 0.0,
    torch.relu: 0.0,
    torch.relu_: 0.0,
    Tensor.relu: 0.0,
    Tensor.relu_: 0.0,
    functional.gelu: 0.3,
    functional.silu: 0.5,
}


class _SoftDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, activate: Callable[[Tensor], Tensor], slope: Tensor) -> Tensor:
        ctx.save_for_backward((x * slope).sigmoid_())
        result = activate(x)
        if result is x:
            ctx.mark_dirty(x)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient * ctx.saved_tensors[0], None, None


class SmoothedBackward(TorchFunctionMode):
    """`softness` is, for each view, the sigmoid's width in standard deviations of a channel."""

    def __init__(self, softness: Tensor) -> None:
        super().__init__()
        self._softness = softness

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        own_width = _OWN_WIDTHS.get(func)
        if own_width is None or not args or not args[0].requires_grad or args[0].ndim < 2:
            return func(*args, **kwargs)
        slope = self._slope(args[0].detach(), own_width)
        return _SoftDerivative.apply(args[0], lambda x: func(x, *args[1:], **kwargs), slope)

    def _slope(self, x: Tensor, own_width: float) -> Tensor:
        # Some layers fold windows or heads into the batch axis, and then lose track of the views.
        softness = self._softness if len(x) == len(self._softness) else self._softness.mean()
        squared_width = _channel_variance(x) * softness.square().view(-1, *[1] * (x.ndim - 1))
        return squared_width.add_(own_width**2 + 1e-16).rsqrt_().to(x.dtype)


def _channel_variance(x: Tensor) -> Tensor:
    """Over the places in each view, from a sample of them. With too few, over the channels."""
    channels_first = x.ndim == 4 and (x.shape[2] == x.shape[3] or x.shape[1] != x.shape[2])
    axes = (2, 3) if channels_first else tuple(range(1, x.ndim - 1))
    if math.prod(x.shape[axis] for axis in axes) < _LEAST_PLACES:
        axes = tuple(range(1, x.ndim))
    elif len(axes) == 2:
        strides = (max(1, x.shape[a] // _SAMPLE_SIDE) if a in axes else 1 for a in range(4))
        x = x[tuple(slice(stride // 2, None, stride) for stride in strides)]
    x = x.float()
    return (x - x.mean(axes, keepdim=True)).square_().mean(axes, keepdim=True)
