"""Pinhole cameras around a mesh of radius 1."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Cameras:
    """A point p of the normalised mesh goes to `rotation @ p + translation`.

    The camera then sits at the origin and looks down -z, with y up.
    """

    rotation: Tensor  # [n, 3, 3]
    translation: Tensor  # [n, 3]
    field_of_view: Tensor  # [n] degrees, vertical

    def __len__(self) -> int:
        return len(self.rotation)

    def __getitem__(self, views: slice | Tensor) -> Cameras:
        return Cameras(self.rotation[views], self.translation[views], self.field_of_view[views])

    def to(self, device: torch.device | str) -> Cameras:
        return Cameras(
            self.rotation.float().to(device),
            self.translation.float().to(device),
            self.field_of_view.float().to(device),
        )

    def focal_length(self, height: int) -> Tensor:
        """[n], in pixels of a picture this high."""
        return height / 2 / torch.tan(torch.deg2rad(self.field_of_view) / 2)

    def transform(self, points: Tensor) -> Tensor:
        """Points [3, V] as each camera sees them: [3, n, V]."""
        # Not a matrix product, whose rounding may depend on a point's place in the list (which
        # opens cracks between copies of a vertex) and on the autocast and TF32 settings.
        columns = self.rotation.permute(2, 1, 0)[..., None]
        moved = columns[0] * points[0] + self.translation.T[..., None]
        return moved.add_(columns[1] * points[1]).add_(columns[2] * points[2])


def normalised(vertices: Tensor) -> Tensor:
    """Vertices [V, 3] centred on their bounding box, the furthest at distance 1, in float32."""
    centred = vertices - (vertices.amin(0) + vertices.amax(0)) / 2
    radius = centred.norm(dim=1).max().clamp(min=torch.finfo(centred.dtype).tiny)
    return (centred / radius).float()
