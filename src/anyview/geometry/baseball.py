"""The demo's baseball: white leather, a figure-of-eight seam and 108 double stitches."""

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from anyview.colour import to_bytes
from anyview.geometry.mesh import Material, Mesh

_RADIUS = 0.037  # metres, as glTF expects
_SEGMENTS = 20  # along each edge of the cube that is blown up into the sphere
_TILE = 352  # texels; the six faces of the cube lie in two rows of three tiles
_MARGIN = 8  # texels around each face, painted with what lies over its edge
_STITCHES = 108
_SEAM_POINTS = _STITCHES * 8
_SEAM_WAIST = 0.29  # larger brings the seam closer to itself

_LEATHER = torch.tensor([0.86, 0.85, 0.82])  # short of white, so that a change can also lighten it
_WORN_LEATHER = torch.tensor([0.76, 0.71, 0.63])
_SHADOW = torch.tensor([0.27, 0.21, 0.17])
_THREAD = torch.tensor([0.80, 0.13, 0.15])
_THREAD_EDGE = torch.tensor([0.50, 0.06, 0.09])


def baseball() -> Mesh:
    vertices, faces, uv = _sphere()
    centres = (torch.arange(_TILE) + 0.5 - _MARGIN) / (_TILE - 2 * _MARGIN) * 2 - 1
    tiles = _paint(_cube_directions(centres).reshape(-1, 3)).view(2, 3, _TILE, _TILE, 3)
    texture = to_bytes(tiles.permute(4, 0, 2, 1, 3).reshape(3, 2 * _TILE, 3 * _TILE))
    material = Material(texture, wrap=("clamp", "clamp"))
    return Mesh(vertices * _RADIUS, faces, uv, (material,), torch.zeros_like(faces[:, 0]))


def _cube_directions(steps: Tensor) -> Tensor:
    """Unit vectors [6, n, n, 3] over the cube's faces; equal steps in [-1, 1] are equal angles."""
    slopes = torch.tan(steps * math.pi / 4)
    down, right = torch.meshgrid(slopes, slopes, indexing="ij")
    front = torch.stack([right, -down, torch.ones_like(down)], -1)
    front = functional.normalize(front, dim=-1)
    back = front * front.new_tensor([-1, 1, -1])
    return torch.stack([side.roll(turn, -1) for side in (front, back) for turn in range(3)])


def _sphere() -> tuple[Tensor, Tensor, Tensor]:
    steps = torch.linspace(-1, 1, _SEGMENTS + 1, dtype=torch.float64)
    points = _cube_directions(steps)
    index = torch.arange(points[..., 0].numel()).view(points.shape[:3])
    top_left, top_right = index[:, :-1, :-1], index[:, :-1, 1:]
    bottom_left, bottom_right = index[:, 1:, :-1], index[:, 1:, 1:]
    quads = [top_left, bottom_left, bottom_right, top_left, bottom_right, top_right]
    faces = torch.stack(quads, -1).view(-1, 3)

    texels = _MARGIN + (steps.float() + 1) / 2 * (_TILE - 2 * _MARGIN)
    tiles = torch.cartesian_prod(torch.arange(2), torch.arange(3))
    rows_and_columns = tiles[:, None] + torch.cartesian_prod(texels, texels) / _TILE
    uv = rows_and_columns.view(-1, 2).flip(1) / torch.tensor([3, 2])

    # Welding the cube's edges closes the surface, which a printer needs.
    vertices, welded = points.view(-1, 3).round(decimals=9).unique(dim=0, return_inverse=True)
    return vertices, welded[faces], uv[faces]


def _seam() -> Tensor:
    """Points at equal distances along the curve where the two pieces of leather meet."""
    angle = torch.linspace(0, 2 * math.pi, 20_000, dtype=torch.float64)
    major, minor = 1 - _SEAM_WAIST, _SEAM_WAIST
    x = major * angle.cos() + minor * (3 * angle).cos()
    y = major * angle.sin() - minor * (3 * angle).sin()
    curve = torch.stack([x, y, 2 * math.sqrt(major * minor) * (2 * angle).sin()], 1)
    travelled = curve.diff(dim=0).norm(dim=1).cumsum(0)
    wanted = torch.arange(_SEAM_POINTS) * travelled[-1] / _SEAM_POINTS
    return curve[torch.searchsorted(travelled, wanted)].float()


def _seam_coordinates(directions: Tensor, seam: Tensor, spacing: float) -> tuple[Tensor, Tensor]:
    """The distance along the seam, and the distance from it."""
    nearest = torch.from_numpy(KDTree(seam.numpy()).query(directions.numpy())[1])
    tangent = functional.normalize(seam.roll(-1, 0) - seam.roll(1, 0), dim=1)
    along = nearest * spacing + (directions * tangent[nearest]).sum(1)
    return along, (directions * torch.linalg.cross(seam, tangent)[nearest]).sum(1).abs()


def _mottle(directions: Tensor, cells: int) -> Tensor:
    """Smooth noise [N] of about unit size, with `cells` blotches across the ball."""
    lattice = torch.randn(1, 1, cells, cells, cells, generator=torch.Generator().manual_seed(cells))
    where = directions.view(1, 1, 1, -1, 3)
    return functional.grid_sample(lattice, where, align_corners=True).flatten()


def _paint(directions: Tensor) -> Tensor:
    seam = _seam()
    spacing = float(seam.diff(dim=0).norm(dim=1).mean())
    closeness = torch.cat([(part @ seam[::12].T).amax(1) for part in directions.split(8192)])
    distance = (2 - 2 * closeness).clamp(min=0).sqrt()
    wear = 0.08 + 0.05 * _mottle(directions, 9) + 0.035 * _mottle(directions, 90)
    colour = _LEATHER.lerp(_WORN_LEATHER, (wear + 0.4 * _bump(distance, 0.2))[:, None])

    near = distance < 0.16
    along, across = _seam_coordinates(directions[near], seam, spacing)
    colour[near] = _stitch(colour[near], along, across, spacing * _SEAM_POINTS / _STITCHES)
    return colour


def _stitch(leather: Tensor, along: Tensor, across: Tensor, pitch: float) -> Tensor:
    reach, slant, thickness = 0.082, 0.65, 0.0145
    # Each stitch is one arm of a chevron, from the seam out to its hole.
    off_centre = (along - slant * across) % pitch - pitch / 2
    from_thread = torch.hypot(off_centre / math.hypot(1, slant), (across - reach).clamp(min=0))
    from_hole = torch.hypot(off_centre + slant * (across - reach), across - reach - 0.006)

    shadow = 0.16 * _bump(across, 0.03) + 0.6 * _bump(across, 0.006)
    shadow = shadow + 0.4 * _bump(from_thread, 0.02) + 0.9 * _bump(from_hole, 0.016)
    colour = leather.lerp(_SHADOW, shadow.clamp(max=1)[:, None])

    rounding = (from_thread / thickness).square() + _bump(across, 0.012)
    twist = 0.15 * torch.sin(across * 260 + off_centre * 200)
    thread = _THREAD.lerp(_THREAD_EDGE, (rounding + twist).clamp(0, 1)[:, None])
    return colour.lerp(thread, ((thickness - from_thread) / 0.005 + 0.5).clamp(0, 1)[:, None])


def _bump(distance: Tensor, width: float) -> Tensor:
    return torch.exp(-(distance / width).square().clamp(max=50))
