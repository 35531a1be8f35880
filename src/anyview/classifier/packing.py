"""Convolutions whose weights are laid out for oneDNN once, instead of on every call.

With two views a step, laying them out again is a cost that the batch is too small to hide.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from anyview.classifier.convolutions import plain_convolutions, recast

_LEAST_WEIGHTS = 2**15  # fewer are laid out in no time
_LEAST_CHANNELS = 16  # a picture's three have kernels of their own
_NOTHING_FUSED: Any = "none", [], ""


def can_pack(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class _Plan:
    """The arguments of the operators that torch's own compiler uses for frozen convolutions."""

    def __init__(self, layer: nn.Conv2d, shape: list[int]) -> None:
        operators, weight = torch.ops.mkldnn, layer.weight
        padding: Any = layer.padding
        spacing = layer.stride, layer.dilation, layer.groups
        axes = zip(shape[2:], padding, layer.kernel_size, layer.stride, strict=True)
        strides, unread = zip(*(divmod(n + 2 * p - k, s) for n, p, k, s in axes), strict=True)
        output_shape = [shape[0], layer.out_channels, *(count + 1 for count in strides)]
        packed = operators._reorder_convolution_weight(weight, padding, *spacing, shape)
        self.forward = packed, layer.bias, padding, *spacing, *_NOTHING_FUSED
        packed = operators._reorder_convolution_transpose_weight(
            weight, padding, unread, *spacing, output_shape
        )
        self.backward = packed, None, padding, unread, *spacing, *_NOTHING_FUSED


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
        if (size := input.shape[2:]) not in self.plans:
            self.plans[size] = _Plan(self, list(input.shape))
        input = input.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        return _Convolution.apply(input, self.plans[size])


def pack_weights(model: nn.Module) -> None:
    """Change `model`, whose weights must be frozen, in place."""
    for layer in plain_convolutions(model):
        if layer.weight.numel() >= _LEAST_WEIGHTS and layer.in_channels >= _LEAST_CHANNELS:
            recast(layer, _PackedConv2d)
