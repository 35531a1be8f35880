"""Convolutions whose weights are laid out for oneDNN once, instead of on every call.

With two views a step, laying them out again is a cost that the batch is too small to hide.
"""

from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from anyview.classifier.convolutions import plain_convolutions, recast

_LEAST_WEIGHTS = 2**15  # fewer are laid out in no time
_LEAST_CHANNELS = 16  # a picture's three have kernels of their own
_MOST_PLANS = 3  # each holds its own copies of the weights
_NOTHING_FUSED: Any = "none", [], ""


def can_pack(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class _Plan:
    """The arguments of the operators that torch's own compiler uses for frozen convolutions.

    The best layout depends on the whole shape, and in bfloat16 a wrong one is many times slower.
    """

    def __init__(self, layer: nn.Conv2d, shape: list[int]) -> None:
        self._weight, self._shape = layer.weight, shape
        self._padding = padding = cast(tuple[int, int], layer.padding)
        self._spacing = layer.stride, layer.dilation, layer.groups
        axes = zip(shape[2:], padding, layer.kernel_size, layer.stride, strict=True)
        strides, self._unread = zip(*(divmod(n + 2 * p - k, s) for n, p, k, s in axes), strict=True)
        self._output_shape = [shape[0], layer.out_channels, *(count + 1 for count in strides)]
        geometry = self._padding, *self._spacing
        packed = torch.ops.mkldnn._reorder_convolution_weight(self._weight, *geometry, shape)
        self.forward = packed, layer.bias, *geometry, *_NOTHING_FUSED

    @cached_property
    def backward(self) -> tuple[Any, ...]:
        geometry = self._padding, self._unread, *self._spacing
        packed = torch.ops.mkldnn._reorder_convolution_transpose_weight(
            self._weight, *geometry, self._output_shape
        )
        return packed, None, *geometry, *_NOTHING_FUSED


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, plan: _Plan) -> Tensor:
        ctx.plan = plan
        return torch.ops.mkldnn._convolution_pointwise(x, *plan.forward)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_transpose_pointwise(gradient, *ctx.plan.backward), None


class _PackedConv2d(nn.Conv2d):
    plans: dict[torch.Size, _Plan]

    def forward(self, input: Tensor) -> Tensor:
        plan = self.plans.pop(input.shape, None) or _Plan(self, list(input.shape))
        self.plans[input.shape] = plan
        if len(self.plans) > _MOST_PLANS:
            del self.plans[next(iter(self.plans))]
        input = input.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        return _Convolution.apply(input, plan)


def pack_weights(model: nn.Module) -> None:
    """Change `model`, whose weights must be frozen, in place."""
    for layer in plain_convolutions(model):
        if layer.weight.numel() >= _LEAST_WEIGHTS and layer.in_channels >= _LEAST_CHANNELS:
            recast(layer, _PackedConv2d)
