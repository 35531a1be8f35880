"""How fine an adversarial pattern is, to set against a printer's resolution."""

import math

import torch
from torch import Tensor

from anyview.geometry.mesh import Mesh
from anyview.scene import PoseStream, Scene
from anyview.scene.orbit import Orbit
from anyview.subject.base import Exhibit

_FINEST_SHARE = 0.25
_WINDOW = 1024
_VIEWS, _VIEW_PIXELS = 3, 640
_DISTANCE, _FIELD_OF_VIEW = 10, 12  # from so far away, a pixel is equally wide everywhere


def picture_grain(original: Tensor, adversarial: Tensor, longest: float) -> float:
    """In the unit of `longest`, the picture's longest side."""
    changed_most = torch.maximum(original, adversarial) - torch.minimum(original, adversarial)
    rows, columns = (
        slice(start := max(0, int(at) - _WINDOW // 2), start + _WINDOW)
        for at in divmod(int(changed_most.amax(0).argmax()), original.shape[2])
    )
    change = adversarial[:, rows, columns].float() - original[:, rows, columns]
    return _stripe_width(change) * longest / max(original.shape[1:])


def object_grain(exhibit: Exhibit, printed: Mesh) -> float:
    """In the unit of `printed`, the exhibit's mesh at the size of the print."""
    far = Orbit(distance=(_DISTANCE,) * 2, field_of_view=(_FIELD_OF_VIEW,) * 2)
    views = PoseStream(Scene(far), 0, "grain").batches(_VIEWS, 1)
    pairs = (exhibit.frames(poses, (_VIEW_PIXELS,) * 2) for poses in views)
    change = torch.cat([after.colour - before.colour for before, after in pairs])
    points = printed.vertices
    radius = (points - (points.amin(0) + points.amax(0)) / 2).norm(dim=1).max().item()
    span = 2 * _DISTANCE * math.tan(math.radians(_FIELD_OF_VIEW / 2)) * radius
    return _stripe_width(change.cpu()) * span / _VIEW_PIXELS


def _stripe_width(change: Tensor) -> float:
    """Half the wavelength, in pixels, below which a quarter of the change's energy lies."""
    power = torch.fft.fft2(change).abs().square().flatten(0, -3).sum(0).double()
    down, across = map(torch.fft.fftfreq, power.shape)
    frequencies, order = torch.hypot(down[:, None], across).flatten().sort()
    coarser = power.flatten()[order].cumsum(0)
    return (
        0.5 / frequencies[torch.searchsorted(coarser, (1 - _FINEST_SHARE) * coarser[-1])]
    ).item()
