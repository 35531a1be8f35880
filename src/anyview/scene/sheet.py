"""Geometry for a picture printed on paper."""

from dataclasses import dataclass

import torch

from anyview.scene.flat import FlatGeometry, pixel_centres, resize, sample
from anyview.scene.stage import Draw, Frame, Projection, Range, Size, drawn


@dataclass(frozen=True)
class Sheet(FlatGeometry):
    """A print on white paper, in perspective. At `scale` 1 and face on, it just fills the view.

    `tilt` turns it about the picture's x axis and then its y axis. `shift` is in half frames.
    """

    scale: Range = drawn(0.85, 1.25, within=(0.05, 20))
    rotation: Range = drawn(-12, 12, within=(-360, 360))
    tilt: Range = drawn(-22, 22, within=(-75, 75), axes=("x", "y"))
    shift: Range = drawn(-0.08, 0.08, within=(-2, 2), axes=("x", "y"))
    field_of_view: Range = drawn(30, 65, within=(1, 150))

    def project(self, draw: Draw, size: Size) -> Projection:
        values = draw.values
        scale, turn = values["scale"], values["rotation"].deg2rad()
        pitch, yaw = values["tilt"].deg2rad().split(1, 1)
        half = scale.new_tensor([size[1] / 2, size[0] / 2])
        focal = half[1] / (values["field_of_view"] / 2).deg2rad().tan()
        # The sheet's two axes and its middle, in front of a camera whose focal length is 1.
        across = torch.cat([yaw.cos(), torch.zeros_like(yaw), -yaw.sin() / focal], 1)
        down = torch.cat([pitch.sin() * yaw.sin(), pitch.cos(), pitch.sin() * yaw.cos() / focal], 1)
        to_view = torch.stack(
            [
                (turn.cos() * across + turn.sin() * down) * scale * half[0],
                (turn.cos() * down - turn.sin() * across) * scale * half[1],
                torch.cat([values["shift"] * half, torch.ones_like(scale)], 1),
            ],
            2,
        )
        on_sheet = pixel_centres(size, scale.device) @ to_view.inverse().mT
        # Rays beyond the sheet's horizon meet it behind the camera: they must show no picture.
        nearness = on_sheet[..., 2:]
        grid = (on_sheet[..., :2] / nearness).where(nearness > 1e-6, 2).view(-1, *size, 2)
        return lambda picture: Frame(1 + sample(resize(picture, size) - 1, grid))
