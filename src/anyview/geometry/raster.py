"""Which face each sample sees, and where on that face: in perspective, or flat for baking."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from anyview.geometry.camera import Cameras
from anyview.geometry.spans import batch_size, nearest_triangles, sample_offsets

NEAR = 0.01  # of the mesh's radius


@dataclass(frozen=True)
class Hits:
    """What the S samples see in each of P pixels that the mesh touches."""

    pixel: Tensor  # [P] int64 indices into the flattened [n, H, W]
    view: Tensor  # [P] int64
    face: Tensor  # [S, P] int32; face 0 where a sample sees nothing
    seen: Tensor  # [S, P] 1 or 0
    barycentric: Tensor  # [3, S, P], perspective-correct
    planes: Tensor  # [3, 3, S, P]: see `_planes`
    divisor: Tensor  # [S, P] the first plane's value
    facing: Tensor  # [n, F]: see `Raster`

    def side(self) -> Tensor:
        """[S, P]: 1 where a sample sees a face's front, -1 its back, and 0 nothing."""
        triangle = self.face + self.view * self.facing.shape[1]
        return look_up(self.facing.view(-1), triangle) * self.seen

    def footprint(self) -> Tensor:
        """How the second and third barycentric coordinates change a pixel right and a pixel down.

        [2, 2, S, P]: the coordinate, then the direction.
        """
        slopes = self.planes[:, :2]
        change = torch.addcmul(slopes[1:], slopes[0], self.barycentric[1:, None], value=-1)
        return change.div_(self.divisor)


@dataclass(frozen=True)
class Raster:
    """The T = n F triangles of n views, and the nearest of them at every sample."""

    points: Tensor  # [3, n, V] x and y in pixels from the picture's centre, times depth; depth
    planes: Tensor  # [3, 3, T]: see `_planes`
    facing: Tensor  # [n, F] 1 where the camera sees a face's front, -1 its back, 0 its edge
    nearest: Tensor  # [n, H, S, W] int32, -1 where there is none

    def hits(self, touched: Tensor) -> Hits:
        """What the pixels `touched` [3, P], as (view, row, column), see."""
        _, height, samples, width = self.nearest.shape
        view, y, x = touched
        rows = torch.arange(samples, device=view.device)[:, None]
        line = view * height + y
        triangle = look_up(self.nearest.view(-1), line * (samples * width) + x + rows * width)
        seen = (triangle + 1).clamp_(max=1).float()
        first = (view * self.facing.shape[1]).int()
        face = triangle.sub_(first).clamp_(min=0)
        planes = look_up(self.planes, face + first)
        x_offset = sample_offsets(samples, view.device)[:, None] - width / 2
        y_offset = (rows + 0.5) / samples - height / 2
        values = torch.addcmul(planes[:, 2], planes[:, 0], x.float() + x_offset)
        divisor, second, third = values.addcmul_(planes[:, 1], y.float() + y_offset)
        barycentric = _inside(second.div_(divisor), third.div_(divisor))
        return Hits(line * width + x, view, face, seen, barycentric, planes, divisor, self.facing)

    def touched(self) -> Tensor:
        """(view, row, column) [3, P] of the pixels in which any sample sees the mesh."""
        return (self.nearest.amax(2) + 1).nonzero().T.contiguous()


def rasterise(
    vertices: Tensor,
    faces: Tensor,
    cameras: Cameras,
    size: tuple[int, int],
    samples: int = 1,
    enclosed: Tensor | None = None,
) -> Raster:
    """Draw `vertices` [3, V] and `faces` [3, F] from both sides, with `samples` in each pixel.

    `enclosed` [F] names the side of each face that a closed body hides (1 for the front, -1 for the
    back, 0 for neither), which then need not be drawn.
    """
    views, face_count = len(cameras), faces.shape[1]
    points = cameras.transform(vertices)
    focal = cameras.focal_length(size[0])[:, None]
    points.mul_(torch.stack([focal, -focal, -torch.ones_like(focal)]))
    first_vertex = torch.arange(views, dtype=faces.dtype, device=faces.device) * vertices.shape[1]
    corners = look_up(points.flatten(1), (faces[:, None] + first_vertex[:, None]).flatten(1))
    planes = _planes(corners)
    facing = (planes[0] * corners[:, 0]).sum(0).sign_().neg_().view(views, face_count)

    source = None
    if points[2].min() < NEAR:  # the camera may be inside a body, so every side is drawn
        corners, source = _clip(corners)
    elif enclosed is not None:
        source = (facing - enclosed).view(-1).nonzero()[:, 0].int()
        corners = look_up(corners, source)
    x, y, depth = corners
    x.div_(depth).add_(size[1] / 2)
    y.div_(depth).add_(size[0] / 2)
    depth.reciprocal_()

    if source is None:
        picture = torch.arange(views, dtype=torch.int32, device=faces.device)
        picture = picture[:, None].expand(views, face_count).reshape(-1)
        nearest = nearest_triangles(corners, picture, (views, *size), samples)
    else:
        nearest = nearest_triangles(corners, source // face_count, (views, *size), samples)
        nearest = look_up(pad(source, (1, 0), value=-1), nearest.add_(1))
    return Raster(points, planes, facing, nearest)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[..., index]`, several times faster."""
    rows = table.flatten(0, -2) if table.ndim > 1 else table
    return rows.index_select(-1, index.reshape(-1)).view(*table.shape[:-1], *index.shape)


def interpolate(table: Tensor, face: Tensor, barycentric: Tensor) -> Tensor:
    """Values [3, C, F] at the faces' corners, blended by `barycentric` [3, ...]: [C, ...]."""
    a, b, c = look_up(table, face)
    return a.mul_(barycentric[0]).addcmul_(b, barycentric[1]).addcmul_(c, barycentric[2])


def by_corner(values: Tensor) -> Tensor:
    """[F, 3, C] as the [3, C, F] that `interpolate` reads."""
    return values.permute(1, 2, 0).contiguous()


def _planes(corners: Tensor) -> Tensor:
    """Three linear functions of (x, y, 1) for each triangle: [3, 3, T].

    The second and third, each divided by the first, are the barycentric coordinates at which the
    ray through (x, y) meets the triangle. That holds for a triangle cut by the near plane too.
    """
    a, b, c = corners.unbind(1)
    b, c = b - a, c - a
    planes = torch.empty_like(corners)
    for plane, (p, q) in zip(planes, [(b, c), (c, a), (a, b)], strict=True):
        for axis in range(3):  # a cross product, which torch's own computes slowly on this layout
            i, j = (axis + 1) % 3, (axis + 2) % 3
            torch.mul(p[i], q[j], out=plane[axis]).addcmul_(p[j], q[i], value=-1)
    return planes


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
        a, b, c = look_up(corners[:2], look_up(face, pixel)).unbind(1)
        row = pixel // width
        b, c, p = b - a, c - a, torch.stack([pixel - row * width, row]) + 0.5 - a
        area = b[0] * c[1] - b[1] * c[0]
        second, third = (p[0] * c[1] - p[1] * c[0]) / area, (b[0] * p[1] - b[1] * p[0]) / area
        barycentric.T.scatter_(1, pixel.expand(3, -1), _inside(second, third))
    return face.view(size), barycentric.view(height, width, 3)


def _inside(second: Tensor, third: Tensor) -> Tensor:
    """Barycentric coordinates [3, ...], held inside the face where a sliver's rounding strays."""
    second = second.nan_to_num_(0).clamp_(0, 1)
    rest = 1 - second
    third = torch.minimum(third.nan_to_num_(0).clamp_(min=0), rest)
    return torch.stack([rest.sub_(third), second, third])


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
