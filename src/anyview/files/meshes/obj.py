"""Wavefront OBJ: from parsed statements to painted triangles."""

import logging

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.mtl import MtlMaterial, read_libraries
from anyview.files.meshes.obj_syntax import NO_UV, Statements, parse_obj
from anyview.files.meshes.parts import Paint, Part, check_indices, linear_colours
from anyview.files.meshes.polygons import triangulate
from anyview.files.meshes.sources import Source

# What exporters call the lack of a material.
_NO_MATERIAL = {"", "none", "(null)", "default", "defaultmat", "initialshadinggroup"}


def read_obj(source: Source) -> list[Part]:
    obj = parse_obj(source)
    check_indices(obj.corner_vertices, len(obj.vertices), "vertex")
    triangles, owners = triangulate(obj.vertices, obj.corner_vertices, obj.sizes)
    if not len(triangles):
        return []
    faces = obj.corner_vertices[triangles]
    uv_indices = obj.corner_uvs[triangles]
    has_uv = (uv_indices != NO_UV).all(axis=1) & (len(obj.uvs) > 0)
    check_indices(uv_indices[has_uv], len(obj.uvs), "texture coordinate")

    # A material paints the faces that have texture coordinates one way, and the rest another.
    kinds, face_paints = np.unique(2 * obj.materials[owners] + has_uv, return_inverse=True)
    library = _library(source, obj)
    paints = []
    scales, offsets = np.ones((len(kinds), 2)), np.zeros((len(kinds), 2))
    for index, kind in enumerate(kinds):
        name = obj.material_names[kind // 2]
        material = _look_up(name, library, obj, source)
        paint = material.plain()
        if material.diffuse_map:
            textured = material.textured(source)
            if kind % 2:
                paint, scales[index], offsets[index] = textured
            elif kind + 1 not in kinds:
                logging.getLogger(__name__).warning(
                    "%s: material '%s' has a texture but its faces have no texture coordinates, "
                    "so they take its plain colour.",
                    source.mesh.name,
                    name,
                )
        paints.append(paint)

    uv = np.zeros((len(faces), 3, 2), np.float32)
    for corner in range(3 if len(obj.uvs) else 0):
        placed = obj.uvs[np.where(has_uv, uv_indices[:, corner], 0)]
        placed = placed * scales[face_paints] + offsets[face_paints]
        uv[:, corner, 0], uv[:, corner, 1] = placed[:, 0], 1 - placed[:, 1]
    uv[~has_uv] = 0

    # Vertex colours replace Kd, and a texture replaces both. Scanners write the same colours to
    # texture and vertices, so multiplying would darken them.
    colours = None
    if obj.colours is not None:
        is_plain = np.array([paint.picture is None for paint in paints])[face_paints]
        is_coloured = is_plain & ~np.isnan(obj.colours).any(axis=1)[faces].any(axis=1)
        if is_coloured.any():
            colours = linear_colours(obj.colours)[faces]
            colours[~is_coloured] = 1
            face_paints[is_coloured] = len(paints)
            paints.append(Paint())
    return [Part(obj.vertices, faces, paints, face_paints, uv, colours)]


def _library(source: Source, obj: Statements) -> dict[str, MtlMaterial]:
    namesake = f"{source.mesh.stem}.mtl"
    if not obj.libraries and source.find(namesake, source.mesh):
        return read_libraries(source, [namesake])
    return read_libraries(source, obj.libraries)


def _look_up(
    name: str, library: dict[str, MtlMaterial], obj: Statements, source: Source
) -> MtlMaterial:
    if name in library:
        return library[name]
    for other, material in library.items():
        if other.casefold() == name.casefold():
            return material
    if obj.material_names == [""] and len(library) == 1:  # scanners often leave out `usemtl`
        return next(iter(library.values()))
    if name.casefold() in _NO_MATERIAL:
        return MtlMaterial(source.mesh)
    if not obj.libraries:
        logging.getLogger(__name__).warning(
            "%s: names no MTL file, so its material '%s' has no colour.", source.mesh.name, name
        )
        return MtlMaterial(source.mesh)
    raise InputError(
        f"uses the material '{name}', which is not in {', '.join(obj.libraries)}. "
        "Add it there, or export the mesh again with its materials."
    )
