"""PLY: from parsed elements to painted triangles."""

import logging

import numpy as np

from anyview.files.meshes.arrays import starts_of
from anyview.files.meshes.parts import (
    UNPAINTED,
    Paint,
    Part,
    check_faces,
    check_indices,
    linear_colours,
)
from anyview.files.meshes.ply_syntax import Element, parse_ply
from anyview.files.meshes.polygons import triangulate
from anyview.files.meshes.sources import Source

_UV_NAMES = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")
_COLOUR_NAMES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")


def read_ply(source: Source) -> list[Part]:
    elements, texture_files = parse_ply(source)
    vertex = elements.get("vertex", Element(0))
    face = elements.get("face", Element(0))
    if not face.count and "tristrips" in elements:
        face = _faces_of_strips(elements["tristrips"])
    if not face.count:
        return []
    vertices = np.stack([vertex.values[axis] for axis in "xyz"], axis=1)
    key = "vertex_index" if "vertex_index" in face.sizes else "vertex_indices"
    corners, sizes = face.values[key], face.sizes[key]
    check_faces(len(corners) - 2 * len(sizes))
    corners = corners.astype(np.int64)
    check_indices(corners, len(vertices), "vertex")
    triangles, owners = triangulate(vertices, corners, sizes)
    faces = corners[triangles]

    uv, is_textured = None, np.zeros(len(faces), bool)
    if "texcoord" in face.sizes and face.values["texcoord"].size:
        is_textured = (face.sizes["texcoord"] == 2 * sizes)[owners]
        shift = starts_of(face.sizes["texcoord"]) // 2 - starts_of(sizes)
        places = (triangles + shift[owners, None]) * is_textured[:, None]
        uv = _flip(face.values["texcoord"].reshape(-1, 2))[places]
    elif (vertex_uv := _stack(vertex, _UV_NAMES)) is not None:
        uv, is_textured = _flip(vertex_uv)[faces], ~is_textured

    textures = [Paint(source.picture(name, source.mesh)) for name in texture_files]
    if textures and uv is None:
        logging.getLogger(__name__).warning(
            "%s: has no texture coordinates, so its texture is not used.", source.mesh.name
        )
    numbers = face.values.get("texnumber", np.zeros(face.count))[owners].astype(np.int64)
    is_textured &= (numbers >= 0) & bool(textures)
    check_indices(numbers[is_textured], len(textures), "texture")

    # As in OBJ, a texture replaces the other colours.
    colours = None if is_textured.all() else _corner_colours(vertex, face, faces, owners)
    if colours is not None:
        colours[is_textured] = 1
    paints = [*textures, UNPAINTED if colours is None else Paint()]
    face_paints = np.where(is_textured, numbers, len(textures))
    return [Part(vertices, faces, paints, face_paints, uv, colours)]


def _faces_of_strips(strips: Element) -> Element:
    """-1 ends a strip, and so does the end of a row."""
    ends = strips.sizes.get("vertex_indices", np.zeros(0, int)).cumsum()
    indices = np.insert(strips.values.get("vertex_indices", ends).astype(np.int64), ends, -1)
    is_corner = indices >= 0
    starts = np.flatnonzero(is_corner[:-2] & is_corner[1:-1] & is_corner[2:])
    check_faces(len(starts))
    breaks = np.append(-1, np.flatnonzero(~is_corner))
    odd = (starts - breaks[breaks.searchsorted(starts) - 1] - 1) % 2
    corners = indices[np.stack([starts, starts + 1 + odd, starts + 2 - odd], axis=1)]
    return Element(
        len(starts),
        values={"vertex_indices": corners.ravel()},
        sizes={"vertex_indices": np.full(len(starts), 3)},
    )


def _stack(element: Element, spellings: tuple[str, ...]) -> np.ndarray | None:
    for names in map(str.split, spellings):
        if all(name in element.values and name not in element.sizes for name in names):
            return np.stack([element.values[name] for name in names], axis=1)
    return None


def _flip(uv: np.ndarray) -> np.ndarray:
    return np.stack([uv[:, 0], 1 - uv[:, 1]], axis=1).astype(np.float32)


def _corner_colours(
    vertex: Element, face: Element, faces: np.ndarray, owners: np.ndarray
) -> np.ndarray | None:
    by_vertex, by_face = _colours(vertex), _colours(face)
    # Where a file has both, one is often a uniform default.
    if by_face is not None and (by_vertex is None or (by_vertex == by_vertex[0]).all()):
        return np.repeat(by_face[owners, None], 3, axis=1)
    return None if by_vertex is None else by_vertex[faces]


def _colours(element: Element) -> np.ndarray | None:
    srgb = _stack(element, _COLOUR_NAMES)
    if srgb is None:
        return None
    if srgb.dtype.kind == "f" and not (srgb > 1.5).any():
        return linear_colours(srgb.astype(np.float32))
    return linear_colours(srgb / np.float32(65535 if srgb.max() > 255.5 else 255))
