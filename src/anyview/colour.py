"""sRGB, linear RGB and CIELAB (D65). Colour is the third axis from the end: [..., 3, H, W]."""

import functools

import torch
from torch import Tensor

_RGB_TO_XYZ = torch.tensor(
    [
        [0.412453, 0.357580, 0.180423],
        [0.212671, 0.715160, 0.072169],
        [0.019334, 0.119193, 0.950227],
    ],
    dtype=torch.float64,
)
_RGB_TO_XYZ = _RGB_TO_XYZ / _RGB_TO_XYZ.sum(1, keepdim=True)  # white becomes (1, 1, 1)
_ROOTS_TO_LAB = torch.tensor([[0, 116, 0], [500, -500, 0], [0, 200, -200]], dtype=torch.float64)
_MATRICES = {
    "rgb to xyz": _RGB_TO_XYZ,
    "xyz to rgb": _RGB_TO_XYZ.inverse(),
    "roots to lab": _ROOTS_TO_LAB,
    "lab to roots": _ROOTS_TO_LAB.inverse(),
}
_LAB_KNEE = 6 / 29
_LAB_SLOPE = 3 * _LAB_KNEE**2
_LAB_OFFSET = 4 / 29
_SRGB_KNEE = 0.04045
_LINEAR_KNEE = _SRGB_KNEE / 12.92


@functools.cache
@torch.inference_mode(False)  # the cached tensor may later meet a gradient
def _matrix(name: str, dtype: torch.dtype, device: torch.device) -> Tensor:
    return _MATRICES[name].to(dtype).to(device)


def _mix(name: str, colour: Tensor) -> Tensor:
    planes = colour.reshape(-1, 3, colour.shape[-2] * colour.shape[-1])
    matrix = _matrix(name, colour.dtype, colour.device).expand(len(planes), 3, 3)
    return torch.bmm(matrix, planes).view(colour.shape)


def _power(base: Tensor, exponent: float) -> Tensor:
    # Several times faster on a CPU than pow with a fractional exponent.
    return (base.log() * exponent).exp_()


def srgb_to_linear(srgb: Tensor) -> Tensor:
    curve = _power((srgb.clamp(min=_SRGB_KNEE) + 0.055) / 1.055, 2.4)
    return torch.add(curve, (srgb - _SRGB_KNEE).clamp(max=0), alpha=1 / 12.92)


def linear_to_srgb(linear: Tensor) -> Tensor:
    curve = _power(linear.clamp(min=_LINEAR_KNEE), 1 / 2.4) * 1.055 - 0.055
    return torch.add(curve, (linear - _LINEAR_KNEE).clamp(max=0), alpha=12.92)


def linear_to_lab(linear: Tensor) -> Tensor:
    xyz = _mix("rgb to xyz", linear)
    roots = _power(xyz.clamp(min=_LAB_KNEE**3), 1 / 3)
    roots = torch.add(roots, (xyz - _LAB_KNEE**3).clamp(max=0), alpha=1 / _LAB_SLOPE)
    return _mix("roots to lab", roots - _LAB_OFFSET)


def lab_to_linear(lab: Tensor) -> Tensor:
    roots = _mix("lab to roots", lab) + _LAB_OFFSET
    cubes = roots.clamp(min=_LAB_KNEE) ** 3
    return _mix("xyz to rgb", torch.add(cubes, (roots - _LAB_KNEE).clamp(max=0), alpha=_LAB_SLOPE))


def srgb_to_lab(srgb: Tensor) -> Tensor:
    return linear_to_lab(srgb_to_linear(srgb))


def lab_to_srgb(lab: Tensor) -> Tensor:
    """Not clipped: colours outside the gamut land outside [0, 1]."""
    return linear_to_srgb(lab_to_linear(lab))


def to_bytes(image: Tensor) -> Tensor:
    return (image * 255).round_().clamp_(0, 255).to(torch.uint8)
