"""What every reader produces, and how that becomes one checked `Mesh`."""

import contextlib
import io
import warnings
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image

from anyview import limits
from anyview.colour import srgb_to_linear
from anyview.errors import InputError
from anyview.files.images import decode_image
from anyview.geometry.mesh import Material, Mesh, Wrap

_FACES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Picture:
    """A texture that is still encoded, so that all can be sized before any is decoded."""

    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Paint:
    """A `Material` whose texture is still encoded."""

    picture: Picture | None = None
    factor: tuple[float, float, float] = (1.0, 1.0, 1.0)
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    nearest: bool = False


# sRGB 0.8. Unlike white, it leaves room for a change in either direction.
UNPAINTED = Paint(factor=(0.6038, 0.6038, 0.6038))


@dataclass(frozen=True)
class Part:
    """Triangles with vertices of their own. The arrays are laid out as in `Mesh`."""

    vertices: np.ndarray
    faces: np.ndarray
    paints: list[Paint]
    face_paints: np.ndarray | int = 0
    uv: np.ndarray | None = None
    colours: np.ndarray | None = None


def check_faces(count: int) -> None:
    if count > limits.MAX_FACES:
        raise InputError(
            f"has at least {count:,} triangles, and the limit is {limits.MAX_FACES:,}. "
            "Decimate it first."
        )


def check_vertices(count: int) -> None:
    if count > 3 * limits.MAX_FACES:
        raise InputError(
            f"has at least {count:,} vertices, and the limit is {3 * limits.MAX_FACES:,}. "
            "Decimate it first."
        )


def check_bytes(count: int) -> None:
    if count > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacks to at least {count / 2**30:,.1f} GiB, and the limit is "
            f"{limits.MAX_UNPACKED_BYTES / 2**30:g} GiB. Use fewer faces or smaller textures."
        )


def check_indices(indices: np.ndarray, count: int, what: str) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ValueError(f"a face refers to a {what} beyond the {count:,} that there are")


def linear_colours(srgb: ArrayLike) -> np.ndarray:
    return srgb_to_linear(torch.tensor(srgb, dtype=torch.float32).clamp_(0, 1)).numpy()


def assemble(parts: list[Part]) -> Mesh:
    parts = [part for part in parts if len(part.faces)]
    if not parts:
        raise InputError("has no faces. Points and lines have no surface: export it as a mesh.")
    count = sum(len(part.faces) for part in parts)
    vertices = np.concatenate([part.vertices for part in parts], dtype=np.float64)
    faces = np.empty((count, 3), np.int64)
    uv = np.zeros((count, 3, 2), np.float32)
    face_paints = np.empty(count, np.int64)
    coloured = any(part.colours is not None for part in parts)
    colours = np.ones((count, 3, 3), np.float32) if coloured else None
    paints: dict[Paint, int] = {}
    first_face = first_vertex = 0
    for part in parts:
        span = slice(first_face, first_face + len(part.faces))
        np.add(part.faces, first_vertex, out=faces[span], dtype=np.int64)
        numbers = np.zeros(len(part.paints), np.int64)
        for used in np.unique(part.face_paints):
            numbers[used] = paints.setdefault(part.paints[used], len(paints))
        face_paints[span] = numbers[part.face_paints]
        if part.uv is not None:
            uv[span] = part.uv
        if colours is not None and part.colours is not None:
            colours[span] = part.colours
        first_face, first_vertex = span.stop, first_vertex + len(part.vertices)
    vertices, faces = _without_loose_vertices(vertices, faces)
    # Exporters leave rubbish in coordinates that no texture uses.
    untextured = np.array([paint.picture is None for paint in paints])[face_paints]
    uv[untextured] = np.nan_to_num(uv[untextured], posinf=0, neginf=0)
    _check_finite(vertices, "vertex positions")
    _check_finite(uv, "texture coordinates")
    _check_finite(np.array([paint.factor for paint in paints]), "material colours")
    if colours is not None:
        _check_finite(colours, "vertex colours")
    _check_area(vertices, faces)
    return Mesh(
        vertices=torch.from_numpy(vertices),
        faces=torch.from_numpy(faces),
        uv=torch.from_numpy(uv),
        materials=_decode(list(paints)),
        face_materials=torch.from_numpy(face_paints),
        colours=None if colours is None else torch.from_numpy(colours).clamp_(0, 1),
    )


def _without_loose_vertices(
    vertices: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A stray point would move the bounding box that every scene is centred on."""
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return (vertices, faces) if used.all() else (vertices[used], (used.cumsum() - 1)[faces])


def _check_finite(values: np.ndarray, what: str) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"some {what} are NaN or infinite. Repair them in a mesh editor.")


def _check_area(vertices: np.ndarray, faces: np.ndarray) -> None:
    for start in range(0, len(faces), _FACES_AT_ONCE):
        a, b, c = vertices[faces[start : start + _FACES_AT_ONCE].T]
        if np.cross(b - a, c - a).any():
            return
    raise InputError("none of its faces has any area. Check the scale that it was exported at.")


def _decode(paints: list[Paint]) -> tuple[Material, ...]:
    pictures = list(dict.fromkeys(paint.picture for paint in paints if paint.picture))
    check_bytes(3 * sum(_pixel_count(picture) for picture in pictures))
    textures = {picture: decode_image(picture.data, picture.name) for picture in pictures}
    return tuple(
        Material(
            textures[paint.picture] if paint.picture else None,
            paint.factor,
            paint.wrap,
            paint.nearest,
        )
        for paint in paints
    )


def _pixel_count(picture: Picture) -> int:
    # `decode_image` explains whatever is wrong with a single picture.
    with (
        contextlib.suppress(OSError, ValueError, Image.DecompressionBombError),
        warnings.catch_warnings(action="ignore"),
        Image.open(io.BytesIO(picture.data)) as image,
    ):
        return image.width * image.height
    return 0
