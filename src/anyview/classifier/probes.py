"""Test pictures, and the means to run a model on them without leaving a trace."""

import pickle
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from anyview.errors import InputError


def probe_pictures(count: int, size: tuple[int, int]) -> Tensor:
    """Overlapping shaded discs. They have a photograph's edges and spectrum; white noise has
    neither, and drives a network's activations far from their usual scale."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator)

    def colour() -> Tensor:
        return 0.1 + 0.5 * uniform(1, 1, 1) + 0.3 * uniform(3, 1, 1)

    rows, columns = torch.linspace(0, 1, size[0])[:, None], torch.linspace(0, 1, size[1])
    pictures = colour().expand(-1, -1, *size)
    for rank in range(1, 25):
        distance = (rows - uniform(1, 1, 1)) ** 2 + (columns - uniform(1, 1, 1)) ** 2
        pictures = torch.where(distance < 0.15 / rank, colour(), pictures)
    for cells in (4, 16, 64):
        shading = functional.interpolate(uniform(1, cells, cells) - 0.5, size, mode="bilinear")
        pictures = pictures + 0.4 / cells**0.5 * shading
    return pictures.clamp(0, 1).contiguous()


def random_state(device: torch.device) -> bytes:
    """Changes whenever anything draws from a global generator."""
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    return pickle.dumps((random.getstate(), np.random.get_state(), [s.numpy() for s in states]))


def gradient_fault(module: Callable[[Tensor], Tensor], pictures: Tensor) -> str | None:
    """Why no usable gradient reaches the input, or None as soon as one picture gets one."""
    fault = None
    for picture in pictures.split(1):
        with torch.inference_mode(False), torch.enable_grad():
            picture = picture.clone().requires_grad_()
            try:
                best, second = module(picture).topk(2).values[0]
                margin, gradient = best - second, None
                if margin.requires_grad:
                    (gradient,) = torch.autograd.grad(margin, picture, allow_unused=True)
            except InputError:
                raise
            except Exception as error:
                return f"asking for one raises {describe(error)}"
        if gradient is None:
            return "its output is detached from its input"
        if not gradient.isfinite().all():
            fault = "the gradient is NaN or infinite"
        elif not gradient.any():
            fault = "the gradient is zero everywhere"
        else:
            return None
    return fault


def describe(error: BaseException) -> str:
    """Someone else's exception, short enough to sit inside one of our messages."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__
