"""Give a mesh one texture in which every piece of surface can change by itself."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from anyview.colour import to_bytes
from anyview.geometry.bake import bake, blur_errors
from anyview.geometry.camera import normalised
from anyview.geometry.coverage import flat_areas, overlaps, reached_texels
from anyview.geometry.mesh import Material, Mesh
from anyview.geometry.padding import grow, pad
from anyview.geometry.shade import Shader
from anyview.geometry.unwrap import components, label_rows, neighbours, unwrap

# Densities are texels for each unit of the mesh at radius 1.
_COARSE_COPY_DENSITY = 150  # charts stay two texels apart when shrunk to this
_LEAST_OWN_DENSITY = 150
_PIXEL_ART_DENSITY = 700
_TEXELS_PER_CELL = 3  # a cell is one texel of that shrunken copy
_MOST_CELLS = 500_000  # of surface, before gaps
_LARGEST_SIDE = 4096

_MOST_OVERLAP = 0.002
_STARVED = 0.25  # of the typical density
_MOST_STARVED_AREA = 0.02
_UV_ROUNDING = 1e-4
_MOST_ISLANDS = 2000


def with_atlas(mesh: Mesh) -> Mesh:
    """The same surface with one padded, clamped texture and UVs in [0, 1] that do not overlap."""
    corners = normalised(mesh.vertices)[mesh.faces]
    uv, texture = _own_atlas(mesh, corners) or _new_atlas(mesh, corners)
    material = Material(texture, wrap=("clamp", "clamp"))
    return Mesh(mesh.vertices, mesh.faces, uv, (material,), torch.zeros_like(mesh.face_materials))


def texels_per_unit(mesh: Mesh) -> float:
    """The median texel density over the surface, with the mesh scaled to radius 1."""
    return _typical_density(_in_texels(mesh), normalised(mesh.vertices)[mesh.faces])


def _areas(corners: Tensor) -> Tensor:
    return torch.linalg.cross(*(corners[:, 1:] - corners[:, :1]).unbind(1)).norm(dim=1) / 2


def _in_texels(mesh: Mesh) -> Tensor:
    sizes = [(0, 0) if m.texture is None else m.texture.shape[:0:-1] for m in mesh.materials]
    return mesh.uv * torch.tensor(sizes)[mesh.face_materials, None]


def _typical_density(triangles: Tensor, corners: Tensor) -> float:
    areas = _areas(corners).double()
    densities, order = (flat_areas(triangles) / areas.clamp(min=1e-30)).sqrt().sort()
    below = areas[order].cumsum(0)
    return float(densities[torch.searchsorted(below, below[-1] / 2)])


def _starved_share(triangles: Tensor, corners: Tensor, least_density: float) -> float:
    """The share of the surface that has too few texels along some direction."""
    areas = _areas(corners)
    edges, flat_edges = corners - corners.roll(1, 1), triangles - triangles.roll(1, 1)
    # With s and t the densities along the two principal directions, these are s^2 + t^2 and st.
    cotangent_weights = -(edges.roll(1, 1) * edges.roll(2, 1)).sum(2) / (4 * areas[:, None] ** 2)
    squares = (cotangent_weights * flat_edges.square().sum(2)).sum(1)
    product = flat_areas(triangles) / areas
    least = ((squares + 2 * product).sqrt() - (squares - 2 * product).clamp(min=0).sqrt()) / 2
    return float(areas[~(least >= least_density)].sum() / areas.sum())


def _only_material(mesh: Mesh) -> Material | None:
    first, *others = (mesh.materials[index] for index in mesh.face_materials.unique().tolist())
    if first.texture is None or (mesh.colours is not None and (mesh.colours != 1).any()):
        return None
    for other in others:
        if replace(other, texture=None) != replace(first, texture=None):
            return None
        if other.texture is None or not torch.equal(other.texture, first.texture):
            return None
    return first


def _own_atlas(mesh: Mesh, corners: Tensor) -> tuple[Tensor, Tensor] | None:
    """The mesh's own UVs and texture if they will do, since they carry no baking error."""
    material = _only_material(mesh)
    if material is None or material.texture is None:
        return None
    repeats = torch.tensor([wrap == "repeat" for wrap in material.wrap])
    uv = mesh.uv - (mesh.uv.amin((0, 1)) + _UV_ROUNDING).floor() * repeats
    if not (uv.min() >= -_UV_ROUNDING and uv.max() <= 1 + _UV_ROUNDING):
        return None
    uv = uv.clamp(0, 1)

    _, height, width = material.texture.shape
    triangles = uv * torch.tensor([width, height])
    density = _typical_density(triangles, corners)
    if density == 0 or _starved_share(triangles, corners, _STARVED * density) > _MOST_STARVED_AREA:
        return None
    zoom = 1
    if material.nearest:
        zoom = math.ceil(_PIXEL_ART_DENSITY / density)
    elif density < _LEAST_OWN_DENSITY:
        zoom = math.ceil(_LEAST_OWN_DENSITY / density) | 1  # odd keeps the old texel centres
    size = height * zoom, width * zoom
    if zoom > 1 and max(size) > _LARGEST_SIDE:
        return None
    if overlaps(uv * 1024, (1024, 1024))[1] > _MOST_OVERLAP:
        return None

    texture = material.texture
    if zoom > 1 or material.factor != Material().factor:
        texture = _resample(material, size)
    if max(size) > _LARGEST_SIDE:  # any crack is far below a pixel, and padding costs gigabytes
        return uv, texture
    looked_up = grow(reached_texels(triangles * zoom, size))
    return uv, torch.cat([to_bytes(pad(plane[None] / 255, looked_up)) for plane in texture])


def _resample(material: Material, size: tuple[int, int]) -> Tensor:
    """The colour that `material` gives at each texel centre of a texture of `size`."""
    uv_axes = torch.tensor([[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]])
    zero = torch.zeros(1, dtype=torch.long)
    swatch = Mesh(torch.eye(3).double(), torch.tensor([[0, 1, 2]]), uv_axes, (material,), zero)
    shade = Shader(swatch, "cpu")
    height, width = size
    bands = []
    for rows in torch.arange(height).split(64):
        v, u = torch.cartesian_prod((rows + 0.5) / height, (torch.arange(width) + 0.5) / width).T
        colour = shade(zero.expand(len(u)), torch.stack([1 - u - v, u, v]))
        bands.append(to_bytes(colour).reshape(3, -1, width))
    return torch.cat(bands, 1)


def _new_atlas(mesh: Mesh, corners: Tensor) -> tuple[Tensor, Tensor]:
    # Foliage and the like have too much area for the usual gaps to fit in the largest texture.
    area = max(float(_areas(corners).sum()), 1e-6)
    in_cells = corners * min(_COARSE_COPY_DENSITY, math.sqrt(_MOST_CELLS / area))
    blur = blur_errors(mesh, in_cells * _TEXELS_PER_CELL)
    triangles, sheet = unwrap(in_cells, _pieces(mesh, corners), blur)
    zoom = min(_TEXELS_PER_CELL, _LARGEST_SIDE / max(sheet))
    size = round(sheet[0] * zoom), round(sheet[1] * zoom)
    uv = triangles / torch.tensor(sheet[::-1])
    return uv, bake(mesh, uv * torch.tensor(size[::-1]), size)


def _pieces(mesh: Mesh, corners: Tensor) -> Tensor:
    """Cutting along the source's own seams keeps the jumps in colour there perfectly sharp."""
    attributes = [corners, mesh.uv] if mesh.colours is None else [corners, mesh.uv, mesh.colours]
    points = label_rows(torch.cat(attributes, 2).flatten(0, 1)).view(-1, 3)
    islands = components(neighbours(points, mesh.face_materials), mesh.face_materials)
    return islands if islands.max() < _MOST_ISLANDS else mesh.face_materials
