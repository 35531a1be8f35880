"""Paint a mesh's colours into a texture with another layout."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from anyview.colour import srgb_to_lab, to_bytes
from anyview.geometry.coverage import edge_points, texel_index
from anyview.geometry.mesh import Mesh
from anyview.geometry.padding import pad
from anyview.geometry.raster import rasterise_flat
from anyview.geometry.shade import Shader

_POINTS_AT_ONCE = 250_000
_SAMPLES = torch.tensor([[0, 0], [1, 2], [2, -1], [-2, 1], [-1, -2]]) / 5  # from a texel's centre
_PROBES = 300_000
# Averaging over a texel and bilinear lookup blur with variances 1/12 and 1/6. This is half their
# sum, the weight of the second difference that cancels both.
_SHARPEN = 1 / 8


def bake(mesh: Mesh, triangles: Tensor, size: tuple[int, int]) -> Tensor:
    """The padded uint8 texture for faces laid at `triangles` [F, 3, 2], in texels."""
    shade = Shader(mesh, "cpu")
    totals = torch.zeros(3, size[0] * size[1])
    counts = torch.zeros(size[0] * size[1])

    def add(texel: Tensor, face: Tensor, barycentric: Tensor) -> None:
        totals.index_add_(1, texel, shade(face, barycentric.T.contiguous()))
        counts.index_add_(0, texel, torch.ones(len(texel)))

    for offset in _SAMPLES:
        face, barycentric = rasterise_flat(triangles - offset, size)
        face, barycentric = face.view(-1), barycentric.view(-1, 3)
        for texel in (face >= 0).nonzero()[:, 0].split(_POINTS_AT_ONCE):
            add(texel, face[texel], barycentric[texel])

    missed = counts == 0
    for face, barycentric, positions in edge_points(triangles, spacing=0.7):
        texel = texel_index(positions, size)
        wanted = missed[texel]
        add(texel[wanted], face[wanted], barycentric[wanted])

    known = (counts > 0).view(size)
    means = totals.div_(counts.clamp_(min=1)).view(3, *size)
    return torch.cat([to_bytes(pad(_sharpen(plane, known)[None], known)) for plane in means])


def blur_errors(mesh: Mesh, corners: Tensor) -> Tensor:
    """What baking would lose on each face of `corners` [F, 3, 3], measured in texels.

    It is the mean squared CIE76 between a point and its surroundings: an estimate from random
    probes, good for a chart's worth of faces and noisy for one.
    """
    edges = corners.roll(1, 1) - corners.roll(2, 1)
    normals = torch.linalg.cross(edges[:, 0], edges[:, 1])
    areas = normals.norm(dim=1).double().clamp(min=1e-20)
    area_for_each_probe = areas.sum() / _PROBES
    face = torch.searchsorted(areas.cumsum(0), (torch.arange(_PROBES) + 0.5) * area_for_each_probe)

    shade = Shader(mesh, "cpu")
    generator = torch.Generator().manual_seed(0)
    at = normalize(torch.empty(_PROBES, 3).exponential_(generator=generator), p=1, dim=1)
    sideways = torch.linalg.cross(normals[face], torch.randn(_PROBES, 3, generator=generator))
    step = (edges[face] * normalize(sideways, dim=1)[:, None]).sum(2) / areas[face, None].float()
    before, here, after = (
        shade(face, normalize((at + along * step).clamp(min=0), p=1, dim=1).T.contiguous())
        for along in (-0.5, 0, 0.5)
    )
    difference = srgb_to_lab(here[..., None]) - srgb_to_lab((before + after)[..., None] / 2)
    totals = torch.bincount(face, difference.square().sum((0, 2)), minlength=len(corners))
    return (totals * area_for_each_probe / areas).float()


def _sharpen(plane: Tensor, known: Tensor) -> Tensor:
    sharp = plane.clone()
    for source, mask, result in ((plane, known, sharp), (plane.T, known.T, sharp.T)):
        flow = (source[1:] - source[:-1]) * (mask[1:] & mask[:-1]) * _SHARPEN
        result[1:] += flow
        result[:-1] -= flow
    return sharp.clamp_(0, 1)
