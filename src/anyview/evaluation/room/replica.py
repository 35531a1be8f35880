"""A textured mesh as it comes back from a colour printer."""

from typing import Any

import mitsuba as mi
import numpy as np
from PIL import Image

from anyview.evaluation.room.shoot import Shoot
from anyview.geometry.mesh import Mesh

_MOST_TEXELS = 2048  # a side; printers resolve less
_CREASE_COSINE = np.cos(np.radians(35))


class Replica:
    def __init__(self, mesh: Mesh) -> None:
        """`mesh` has one texture, with UVs in [0, 1]."""
        points = mesh.vertices.numpy()
        points = points - (points.min(0) + points.max(0)) / 2
        self.points = points / np.linalg.norm(points, axis=1).max()
        self._faces, self._uv = mesh.faces.numpy(), mesh.uv.numpy()
        self._normals = _corner_normals(self.points, self._faces)
        texture = mesh.materials[0].texture
        assert texture is not None
        picture = Image.fromarray(texture.permute(1, 2, 0).numpy())
        picture = picture.resize(
            tuple(np.clip(picture.size, 2, _MOST_TEXELS)), Image.Resampling.BOX
        )
        self._texels = np.asarray(picture)

    def shape(self, shoot: Shoot, rotation: np.ndarray, lift: float) -> Any:
        colour = {
            "type": "bitmap",
            "bitmap": mi.Bitmap(printed(self._texels, shoot)),
            "raw": True,
            "wrap_mode": "clamp",
        }
        finish = {"type": "principled", "base_color": colour, "roughness": shoot.roughness}
        corners: Any = np.arange(self._faces.size, dtype=np.uint32).reshape(-1, 3)
        shape = mi.Mesh(
            "replica",
            faces=corners,
            positions=_per_corner((self.points @ rotation.T + [0, lift, 0])[self._faces]),
            normals=_per_corner(self._normals @ rotation.T),
            texcoords=_per_corner(self._uv),
        )
        shape.set_bsdf(mi.load_dict({"type": "twosided", "finish": finish}))
        return shape


def printed(texels: np.ndarray, shoot: Shoot) -> np.ndarray:
    """The linear reflectance that uint8 sRGB [H, W, 3] comes out as.

    Mid-tones shift, the inks muddy one another, black is dark grey and the stock is off-white.
    """
    random = shoot.random("print")
    level = np.arange(256) / 255
    wanted = np.where(level < 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    toned = (wanted ** random.uniform(0.9, 1.15)).astype(np.float32)
    strays = random.dirichlet([6, 6, 6], 3)
    mix = (1 - shoot.ink_bleed) * np.eye(3) + shoot.ink_bleed * strays
    black = random.uniform(0.01, 0.04)
    white = random.uniform(0.78, 0.88) * random.uniform([0.98, 0.98, 0.92], 1.02)
    reflectance = toned.take(texels.reshape(-1, 3)) @ (mix.T * (white - black)).astype(np.float32)
    reflectance += black
    return reflectance.reshape(texels.shape)


def _per_corner(values: np.ndarray) -> Any:
    return mi.TensorXf(values.astype(np.float32).reshape(-1, values.shape[-1]))


def _corner_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """[F, 3, 3]: smooth across seams, and flat beside a crease."""
    places = np.unique(points.round(6), axis=0, return_inverse=True)[1].ravel()[faces]
    first, second, third = points[faces].transpose(1, 0, 2)
    flat = np.cross(second - first, third - first)[:, None]
    summed = np.zeros_like(points)
    np.add.at(summed, places, flat)
    smooth, flat = _unit(summed[places]), _unit(flat)
    return np.where((smooth * flat).sum(2, keepdims=True) > _CREASE_COSINE, smooth, flat)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
