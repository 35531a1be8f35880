"""Convolutions in a third or less of the multiplications, for float32 on a CPU.

Winograd's method treats a tile and a kernel as polynomials: evaluate both at a few points, multiply
there, and interpolate. Each of the three is a matrix product. GPU libraries do this themselves.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from anyview.classifier.convolutions import plain_convolutions, recast

Pair = tuple[int, int]

# Infinity is a point too. Rounding costs about 3e-5 of the result if all are used.
_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 3 / 4, -3 / 4, 4 / 3, -4 / 3)
_LONGEST_TILE = 6
_MOST_TAPS = len(_POINTS) + 2 - _LONGEST_TILE
# Costs in multiply-adds. They are fixed, not timed, so that a seed always gives one result.
_TRANSFORM_COST = 45  # of one value
_WEIGHT_COST = 12  # of fetching one from memory
_CALL_COST = 4e6
_WORTHWHILE = 0.85
_CACHED_VALUES = 2**20
_MOST_THREADS = 2  # direct convolutions gain more from each further thread


class _Axis(NamedTuple):
    """For the input [points, points], the kernel [points, taps] and the output [tile, points]."""

    into: Tensor
    kernel: Tensor
    out_of: Tensor

    def mirrored(self) -> _Axis:
        """Reading input and output backwards reverses the kernel, as a gradient needs."""
        return _Axis(self.into.flip(1), self.kernel, self.out_of.flip(0))


def _axis(tile: int, taps: int) -> _Axis:
    points = torch.tensor(_POINTS[: tile + taps - 2], dtype=torch.float64)

    def powers(count: int) -> Tensor:
        return torch.cat([points[:, None] ** torch.arange(count), torch.eye(count)[-1:]])

    into = powers(tile + taps - 1).inverse().T
    return _Axis(*(matrix.float().contiguous() for matrix in (into, powers(taps), powers(tile).T)))


@functools.cache
def best_tile(batch: int, size: Pair, weight_shape: tuple[int, ...]) -> Pair | None:
    """The cheapest tile for an output of `size`, or None if the direct method is as good."""
    outputs, inputs, *taps = weight_shape

    def cost(tile: Pair) -> float:
        points = math.prod(side + k - 1 for side, k in zip(tile, taps, strict=True))
        tiles = batch * math.prod(math.ceil(n / side) for n, side in zip(size, tile, strict=True))
        products = (tiles + _WEIGHT_COST) * inputs * outputs
        return _CALL_COST + points * (products + tiles * _TRANSFORM_COST * (inputs + outputs))

    rows, columns = (range(1, _LONGEST_TILE + 1 if k > 1 else 2) for k in taps)
    tile = min(itertools.product(rows, columns), key=cost)
    direct = batch * math.prod(size) * math.prod(weight_shape)
    return tile if cost(tile) < _WORTHWHILE * direct else None


def _transform(tiles: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """[rows, columns, rest], with a matrix applied along each of the first two."""
    if down.numel() > 1:  # as a batch, which threads share better than one wide product
        tiles = torch.bmm(down.expand(tiles.shape[1], -1, -1), tiles.transpose(0, 1))
        tiles = tiles.transpose(0, 1)
    if across.numel() > 1:
        tiles = torch.bmm(across.expand(len(tiles), -1, -1), tiles)
    return tiles.contiguous()


def _correlate(
    x: Tensor, kernels: Tensor, bias: Tensor, down: _Axis, across: _Axis, padding: Pair
) -> Tensor:
    """`kernels` is [points, input channels, output channels]. The result is channels-last."""
    (tall, rows_in), (wide, columns_in) = down.out_of.shape, across.out_of.shape
    height = x.shape[2] + 2 * padding[0] - (rows_in - tall)
    width = x.shape[3] + 2 * padding[1] - (columns_in - wide)
    right, below = padding[1] + -width % wide, padding[0] + -height % tall
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, padding[1], right, padding[0], below))
    tiles = padded.unfold(1, rows_in, tall).unfold(2, columns_in, wide)
    batch, rows, columns, inputs = tiles.shape[:4]
    result = x.new_empty(batch, rows * tall, columns * wide, len(bias))
    places = result.view(batch, rows, tall, columns, wide, -1).permute(0, 1, 3, 5, 2, 4)
    # In parts that stay in the cache: a few whole images, or a few rows of tiles of one.
    fitting = max(1, _CACHED_VALUES // (len(kernels) * columns * max(inputs, len(bias))))
    images, band = max(1, fitting // rows), math.ceil(rows / math.ceil(rows / fitting))
    for image, row in itertools.product(range(0, batch, images), range(0, rows, band)):
        part = slice(image, image + images), slice(row, row + band)
        source, target = (t[part].permute(4, 5, 0, 1, 2, 3) for t in (tiles, places))
        values = _transform(source.contiguous().flatten(2), down.into, across.into)
        values = torch.bmm(values.view(len(kernels), -1, inputs), kernels)
        values = _transform(values.view(rows_in, columns_in, -1), down.out_of, across.out_of)
        torch.add(values.view(target.shape), bias, out=target)
    # Detached, since autograd forbids changing a custom function's view in place.
    return result[:, :height, :width].permute(0, 3, 1, 2).detach()


class _Plan:
    def __init__(self, layer: _WinogradConv2d, tile: Pair) -> None:
        down, across = map(_axis, tile, layer.kernel_size, strict=True)
        kernels = torch.einsum("ak,bl,oikl->abio", down.kernel, across.kernel, layer.weight)
        kernels = kernels.flatten(0, 1).contiguous()
        bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias
        full = [k - 1 - p for k, p in zip(layer.kernel_size, layer.padding, strict=True)]
        no_bias = torch.zeros(layer.in_channels)
        self.forward: Any = kernels, bias, down, across, layer.padding
        self.backward: Any = kernels.mT, no_bias, down.mirrored(), across.mirrored(), full


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, plan: _Plan) -> Tensor:
        ctx.plan = plan
        return _correlate(x, *plan.forward)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _correlate(gradient, *ctx.plan.backward), None


class _WinogradConv2d(nn.Conv2d):
    padding: Pair
    plans: dict[Pair, _Plan]

    def forward(self, input: Tensor) -> Tensor:
        sides = zip(input.shape[-2:], self.padding, self.kernel_size, strict=True)
        size = tuple(side + 2 * padding - taps + 1 for side, padding, taps in sides)
        tile = input.ndim == 4 and best_tile(len(input), size, self.weight.shape)
        if not tile:
            return super().forward(input)
        if tile not in self.plans:
            self.plans[tile] = _Plan(self, tile)
        return _Convolution.apply(input, self.plans[tile])


def winograd_pays(device: torch.device) -> bool:
    """With AVX-512, multiplying is too cheap to repay the transforms."""
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and not is_wide and torch.get_num_threads() <= _MOST_THREADS


def use_winograd(model: nn.Module) -> None:
    """Change `model`, whose weights must be frozen, in place."""
    for layer in plain_convolutions(model):
        if layer.stride == (1, 1) and 1 < max(layer.kernel_size) <= _MOST_TAPS:
            recast(layer, _WinogradConv2d)
