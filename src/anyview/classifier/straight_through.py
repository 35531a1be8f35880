"""Gradients across steps that have none, by treating those steps as the identity going back.

This is the backward-pass approximation of Athalye, Carlini and Wagner (2018). The forward values
are always the model's own.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_ROUNDINGS = {"round", "floor", "ceil", "trunc", "fix"}
_CASTS = {"to", "type", "byte", "char", "short", "int", "long"}
_LAYERS = {"conv2d", "linear", "matmul"}


def with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    """Exactly `value` going forward, and `stand_in` going back."""
    return value.detach() + (stand_in - stand_in.detach())


class ThroughRounding(nn.Module):
    note = "The model rounds values, which has no gradient; it is passed straight through."

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Any:
        if not inputs.requires_grad:
            return self.model(inputs)
        with _UnroundedBackward():
            return self.model(inputs)


class _UnroundedBackward(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        # Integers cannot carry a gradient, so keep their sources until they turn into floats again.
        self._cast_from: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        source = args[0] if args else None
        if not isinstance(source, Tensor):
            return func(*args, **kwargs)
        if source.requires_grad and name.removesuffix("_") in _ROUNDINGS:
            rounded = with_gradient_of(func(source.detach().clone(), *args[1:], **kwargs), source)
            return source.copy_(rounded) if name.endswith("_") else rounded
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor) or result.shape != source.shape:
            return result
        if source.requires_grad and (
            name in ("floor_divide", "__floordiv__") or kwargs.get("rounding_mode")
        ):
            return with_gradient_of(result, source / args[1])
        if not result.is_floating_point():
            if source.requires_grad and name in _CASTS:
                self._cast_from[id(result)] = result, source
        elif id(source) in self._cast_from:
            as_float = with_gradient_of(source.float(), self._cast_from[id(source)][1])
            return with_gradient_of(result, func(as_float, *args[1:], **kwargs))
        return result


class ThroughDetour(nn.Module):
    """Joins the model's input to the layer that receives it back from NumPy, Pillow or a codec."""

    note = (
        "The model changes its images in a step with no gradient; the step nearly keeps the "
        "picture, so it is passed straight through."
    )
    gain: Tensor

    def __init__(self, model: nn.Module, layer_number: int, gain: Tensor) -> None:
        super().__init__()
        self.model = model
        self.layer_number = layer_number
        self.register_buffer("gain", gain)

    def forward(self, inputs: Tensor) -> Any:
        if not inputs.requires_grad:
            return self.model(inputs)

        def join(number: int, arrived: Tensor) -> Tensor:
            if number != self.layer_number:
                return arrived
            return with_gradient_of(arrived, _shaped_like(inputs * self.gain, arrived))

        with _LayerInputs(join):
            return self.model(inputs.detach().clone())


class _LayerInputs(TorchFunctionMode):
    """Passes the input of each convolution and matrix product, numbered, through `visit`."""

    def __init__(self, visit: Callable[[int, Tensor], Tensor]) -> None:
        super().__init__()
        self._visit = visit
        self._count = 0

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if args and getattr(func, "__name__", "") in _LAYERS:
            args = (self._visit(self._count, args[0]), *args[1:])
            self._count += 1
        return func(*args, **(kwargs or {}))


def repairs(model: nn.Module, inputs: Tensor) -> Iterator[ThroughRounding | ThroughDetour]:
    """Versions of a model with no gradient that may have one, the most faithful first."""
    yield ThroughRounding(model)
    gains: dict[int, Tensor] = {}

    def measure(number: int, arrived: Tensor) -> Tensor:
        if (gain := _gain(inputs, arrived)) is not None:
            gains[number] = gain
        return arrived

    with torch.no_grad(), _LayerInputs(measure):
        model(inputs.clone())
    for number in sorted(gains, reverse=True):
        yield ThroughDetour(model, number, gains[number])


def _shaped_like(images: Tensor, other: Tensor) -> Tensor:
    if images.numel() == other.numel():
        return images.reshape(other.shape)
    return functional.interpolate(images, other.shape[2:], mode="bilinear", antialias=True)


def _gain(inputs: Tensor, arrived: Tensor) -> Tensor | None:
    """Each channel's gain, if `arrived` is `inputs` slightly altered and in the same place."""
    if arrived.ndim == 2 and arrived.numel() == inputs.numel():
        arrived = arrived.reshape(inputs.shape)
    if arrived.ndim != 4 or arrived.shape[:2] != inputs.shape[:2]:
        return None
    axes = (0, 2, 3)
    sent, got = (
        images - images.mean(axes, keepdim=True)
        for images in (_shaped_like(inputs, arrived), arrived.float())
    )

    def slope(x: Tensor, y: Tensor) -> Tensor:
        return (x * y).sum(axes, keepdim=True) / x.square().sum(axes, keepdim=True)

    def misfit(x: Tensor) -> float:
        return float((got - slope(x, got) * x).square().sum() / got.square().sum())

    gain = slope(sent, got)
    # Broad shapes survive a shift or a crop, which would misplace the gradient; edges do not.
    edges_kept = all(
        (slope(sent.diff(dim=axis), got.diff(dim=axis)) / gain > 0.3).all() for axis in (2, 3)
    )
    # No misfit at all is a bare .detach(): a fault to report, not a step to approximate.
    close = 1e-9 < misfit(sent) < 0.5 and misfit(sent) <= misfit(sent.flip(1))
    return gain if close and edges_kept else None
