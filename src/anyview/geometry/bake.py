"""Paint a mesh's colours into a texture with another layout."""

import torch
from torch import Tensor

from anyview.colour import to_bytes
from anyview.geometry.coverage import edge_points, texel_index
from anyview.geometry.mesh import Mesh
from anyview.geometry.padding import pad
from anyview.geometry.raster import rasterise_flat
from anyview.geometry.shade import surface_colour

_POINTS_AT_ONCE = 250_000
# Samples within a texel lie on a lattice with one in each row and column: {count: stride}.
_LATTICE_STRIDES = {5: 2, 13: 5}
# Averaging over a texel and bilinear lookup blur with variances 1/12 and 1/6. This is half their
# sum, the weight of the second difference that cancels both.
_SHARPEN = 1 / 8


def bake(mesh: Mesh, triangles: Tensor, size: tuple[int, int], *, finely: bool) -> Tensor:
    """The padded uint8 texture for faces laid at `triangles` [F, 3, 2], in texels.

    Sample `finely` where the source has much more detail than the result can hold.
    """
    totals = torch.zeros(3, size[0] * size[1])
    counts = torch.zeros(size[0] * size[1])

    def add(texel: Tensor, face: Tensor, barycentric: Tensor) -> None:
        totals.index_add_(1, texel, surface_colour(mesh, face, barycentric).T)
        counts.index_add_(0, texel, torch.ones(len(texel)))

    samples = 13 if finely else 5
    for sample in range(samples):
        lattice_point = torch.tensor([sample, sample * _LATTICE_STRIDES[samples]]) + samples // 2
        offset = (lattice_point % samples + 0.5) / samples - 0.5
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


def _sharpen(plane: Tensor, known: Tensor) -> Tensor:
    sharp = plane.clone()
    for source, mask, result in ((plane, known, sharp), (plane.T, known.T, sharp.T)):
        flow = (source[1:] - source[:-1]) * (mask[1:] & mask[:-1]) * _SHARPEN
        result[1:] += flow
        result[:-1] -= flow
    return sharp.clamp_(0, 1)
