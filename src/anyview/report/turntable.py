"""An object as the page needs it: one light mesh, and three textures that fit it.

`templates/turntable.js` draws these itself, so the page can show any angle for the price of none.
"""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from anyview.colour import to_bytes
from anyview.geometry.camera import Cameras, normalised
from anyview.geometry.mesh import Material, Mesh
from anyview.geometry.padding import pad
from anyview.geometry.raster import rasterise_flat
from anyview.geometry.render import TextureRenderer
from anyview.geometry.shade import Shader
from anyview.geometry.simplify import simplify
from anyview.report.comparison import Comparison, fitted
from anyview.scene.orbit import Orbit
from anyview.scene.stage import Draw

MOST_FACES = 50_000
_SIMPLIFIED_FACES = 30_000
_STILL_SIZE = (384, 384)
_BACKDROP = 0.8  # the grey behind the canvases too, in run.css
# The whole mesh just fits the frame from any side.
_DISTANCE, _FIELD_OF_VIEW = 2.75, 45
_FIRST_LOOK = {"azimuth": 35, "elevation": 20}


@dataclass(frozen=True)
class Turntable:
    vertices: Tensor  # [V, 3] within radius 1, with y up
    faces: Tensor  # [F, 3]
    uv: Tensor  # [F, 3, 2]
    textures: Comparison
    angles: dict[str, float]  # the azimuth and elevation to start from

    @classmethod
    def of(cls, original: Mesh, adversarial: Mesh, viewpoint: Mapping[str, Any]) -> Self:
        """`viewpoint` describes the scene's geometry stage."""
        vertices, faces, uv = _lighten(adversarial)
        upright = _camera(viewpoint["up"], azimuth=0, elevation=0).rotation[0]
        angles = {
            name: min(max(angle, viewpoint[name][0]), viewpoint[name][1])
            for name, angle in _FIRST_LOOK.items()
        }
        return cls(vertices @ upright.T, faces, uv, _textures(original, adversarial), angles)

    def stills(self) -> list[Tensor]:
        """The first look at each texture, for readers without scripts."""
        one_material = torch.zeros(len(self.faces), dtype=torch.long)
        mesh = Mesh(self.vertices, self.faces, self.uv, (Material(),), one_material)
        view = TextureRenderer(mesh).project(_camera("y", **self.angles), _STILL_SIZE)
        backdrop = torch.tensor(_BACKDROP)
        pictures = (backdrop.lerp(view(p / 255), view.coverage) for p in self.textures.pictures)
        return [to_bytes(picture[0]) for picture in pictures]

    def script_data(self) -> dict[str, Any]:
        """`points` holds x, y, z, u and v for each distinct corner, in 16 bits from -1 to 1."""
        u, v = (self.uv.clamp(0, 1) * 32767).round().long().unbind(2)
        keys, faces = (self.faces << 32 | u << 16 | v).unique(return_inverse=True)
        positions = (self.vertices[keys >> 32].clamp(-1, 1) * 32767).round().long()
        points = torch.column_stack([positions, keys >> 16 & 0xFFFF, keys & 0xFFFF])
        return {
            "points": base64.b64encode(points.numpy().astype("<i2").tobytes()).decode(),
            "faces": base64.b64encode(faces.numpy().astype("<i4").tobytes()).decode(),
            "distance": _DISTANCE,
            "fieldOfView": _FIELD_OF_VIEW,
            **self.angles,
        }


def _camera(up: str, **angles: float) -> Cameras:
    values = {**angles, "roll": 0, "field_of_view": _FIELD_OF_VIEW, "distance": _DISTANCE}
    drawn = {name: torch.tensor([[float(value)]]) for name, value in values.items()}
    return Orbit(up=up).cameras(Draw({**drawn, "shift": torch.zeros(1, 2)}, [0]))


def _textures(original: Mesh, adversarial: Mesh) -> Comparison:
    """Both meshes' colours in the adversarial's layout, which the original may not share.

    They are read at the same points of the surface, so that no filter adds to their difference.
    """
    texture = adversarial.materials[0].texture
    assert texture is not None
    full_size = texture.shape[1], texture.shape[2]
    size = fitted(full_size)
    face, barycentric = rasterise_flat(adversarial.uv * torch.tensor(size[::-1]), size)
    known = face >= 0
    points = face[known], barycentric[known].T.contiguous()
    before, after = (
        pad(torch.zeros(3, *size).masked_scatter_(known, Shader(mesh, "cpu")(*points)), known)
        for mesh in (original, adversarial)
    )
    return Comparison.of(before, after, full_size)


def _lighten(mesh: Mesh) -> tuple[Tensor, Tensor, Tensor]:
    """Normalised vertices, faces and UVs, with at most `MOST_FACES` faces."""
    vertices, faces, uv = normalised(mesh.vertices), mesh.faces, mesh.uv
    if len(faces) > MOST_FACES:
        vertices, faces, uv = simplify(vertices, faces, uv, _SIMPLIFIED_FACES)
    # That keeps every chart, and there may be too many. If so, snap the vertices to a grid: the
    # faces that survive stretch their own piece of texture over those that collapse.
    cells = 256.0
    while len(faces) > MOST_FACES:
        x, y, z = ((vertices + 1) * cells / 2).long().unbind(1)
        _, cell, counts = (x << 42 | y << 21 | z).unique(return_inverse=True, return_counts=True)
        vertices = torch.zeros(len(counts), 3).index_add_(0, cell, vertices) / counts[:, None]
        faces = cell[faces]
        kept = (faces != faces.roll(1, 1)).all(1)
        faces, uv = faces[kept], uv[kept]
        cells *= min(0.9, (MOST_FACES / max(len(faces), 1)) ** 0.5)
    return vertices, faces, uv
