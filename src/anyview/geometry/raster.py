"""Which face each sample sees, and where on that face: in perspective, or flat for baking."""

from dataclasses import dataclass

import torch
from torch import Tensor

from anyview.geometry.camera import Cameras
from anyview.geometry.spans import batch_size, nearest_triangles, sample_offsets

NEAR = 0.01  # of the mesh's radius


@dataclass(frozen=True)
class Hits:
    """The N samples that see the mesh, in the order of their pictures and rows."""

    pixel: Tensor  # [N] int64 index into the flattened [n, H, W]
    face: Tensor  # [N] int64
    barycentric: Tensor  # [N, 3], perspective-correct


def rasterise(
    vertices: Tensor, faces: Tensor, cameras: Cameras, size: tuple[int, int], samples: int = 1
) -> Hits:
    height, width = size
    device = vertices.device
    points = cameras.transform(vertices.T.contiguous())
    focal = cameras.focal_length(height)[:, None]
    points = torch.stack([points[0] * focal, points[1] * -focal, -points[2]])
    corners = points[:, :, faces.T].transpose(1, 2).reshape(3, 3, -1)
    source = torch.arange(corners.shape[-1], dtype=torch.int32, device=device)
    clipped = corners
    if points[2].min() < NEAR:
        clipped, source = _clip(corners)
    screen = torch.stack(
        [clipped[0] / clipped[2] + width / 2, clipped[1] / clipped[2] + height / 2, 1 / clipped[2]]
    )
    nearest = nearest_triangles(screen, source // len(faces), (len(cameras), *size), samples)
    view, y, row, x = (nearest >= 0).nonzero().unbind(1)
    triangle = source[nearest[view, y, row, x]].long()
    ray = torch.stack(
        [
            x + sample_offsets(samples, device)[row] - width / 2,
            y + (row + 0.5) / samples - height / 2,
            torch.ones_like(x),
        ],
        1,
    )
    a, b, c = corners[:, :, triangle].permute(1, 2, 0)
    b, c = b - a, c - a
    area = (torch.linalg.cross(b, c) * ray).sum(1)
    second = (torch.linalg.cross(c, a) * ray).sum(1) / area
    third = (torch.linalg.cross(a, b) * ray).sum(1) / area
    return Hits((view * height + y) * width + x, triangle % len(faces), _inside(second, third))


def rasterise_flat(triangles: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The face at each pixel centre [H, W], or -1, and its barycentric coordinates [H, W, 3].

    `triangles` [F, 3, 2] are (x, y) in pixels, with pixel centres at +0.5. Where they overlap, the
    later one wins.
    """
    height, width = size
    device = triangles.device
    corners = torch.zeros(3, 3, len(triangles), device=device)
    corners[:2] = triangles.permute(2, 1, 0)
    picture = torch.zeros(len(triangles), dtype=torch.int32, device=device)
    face = nearest_triangles(corners, picture, (1, height, width)).view(-1).long()
    barycentric = torch.zeros(height * width, 3, device=device)
    step = batch_size(device)
    for first in range(0, len(face), step):
        pixel = (face[first : first + step] >= 0).nonzero()[:, 0] + first
        a, b, c = triangles.index_select(0, face[pixel]).float().permute(1, 2, 0)
        b, c, p = b - a, c - a, torch.stack([pixel % width, pixel // width]) + 0.5 - a
        area = b[0] * c[1] - b[1] * c[0]
        barycentric[pixel] = _inside(
            (p[0] * c[1] - p[1] * c[0]) / area, (b[0] * p[1] - b[1] * p[0]) / area
        )
    return face.view(size), barycentric.view(height, width, 3)


def _inside(second: Tensor, third: Tensor) -> Tensor:
    """Barycentric coordinates [N, 3], held inside the face where a sliver's rounding strays."""
    second = second.nan_to_num_(0).clamp_(0, 1)
    rest = 1 - second
    third = torch.minimum(third.nan_to_num_(0).clamp_(min=0), rest)
    return torch.stack([rest.sub_(third), second, third]).T


def _clip(corners: Tensor) -> tuple[Tensor, Tensor]:
    """The parts of triangles [3, 3, T] beyond the near plane, and the triangle each came from."""
    beyond = corners[2] >= NEAR
    count = beyond.sum(0)
    whole, tips, bases = ((count == kept).nonzero()[:, 0] for kept in (3, 1, 2))

    def odd_corner_first(chosen: Tensor, odd: Tensor) -> tuple[Tensor, ...]:
        order = (odd[:, chosen].int().argmax(0) + torch.arange(3, device=odd.device)[:, None]) % 3
        return corners[:, order, chosen].unbind(1)

    def cut(kept: Tensor, lost: Tensor) -> Tensor:
        # Always from the kept end, so that both triangles at an edge get the same point.
        point = kept + (lost - kept) * ((kept[2] - NEAR) / (kept[2] - lost[2]))
        point[2] = NEAR
        return point

    a, b, c = odd_corner_first(tips, beyond)
    pieces = [corners[..., whole], torch.stack([a, cut(a, b), cut(a, c)], 1)]
    a, b, c = odd_corner_first(bases, ~beyond)
    pieces += [torch.stack([cut(b, a), b, c], 1), torch.stack([cut(b, a), c, cut(c, a)], 1)]
    return torch.cat(pieces, 2), torch.cat([whole, tips, bases, bases]).int()
