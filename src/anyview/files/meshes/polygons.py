"""Split polygons into triangles, many polygons at a time."""

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.arrays import places_in_runs, starts_of
from anyview.files.meshes.parts import check_faces

MAX_CONCAVE_CORNERS = 10_000  # ear clipping takes quadratic time
_CORNERS_AT_ONCE = 2**18
_MOST_LAPS = 20  # a simple outline needs a few; one that crosses itself may never finish


def triangulate(
    vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangles [T, 3] as indices into `corners`, and the polygon [T] that each comes from.

    `corners` holds the polygons' vertex indices end to end. Order and winding are kept.
    """
    counts = np.maximum(sizes - 2, 0)
    check_faces(int(counts.sum()))
    owners = np.repeat(np.arange(len(sizes)), counts)
    first_corners, first_triangles = starts_of(sizes), starts_of(counts)
    triangles = np.repeat(first_corners[owners, None], 3, axis=1)
    triangles[:, 1:] += places_in_runs(counts)[:, None] + (1, 2)  # a fan, right if convex
    for size in np.unique(sizes[sizes > 3]):
        alike = np.flatnonzero(sizes == size)
        batch = max(1, _CORNERS_AT_ONCE // size)
        for polygons in np.split(alike, range(batch, len(alike), batch)):
            outlines = _flatten(vertices[corners[first_corners[polygons, None] + np.arange(size)]])
            edges = np.roll(outlines, -1, axis=1) - outlines
            # A repeated corner would hide the turn that is made there.
            turns = _cross(np.roll(edges, 1, axis=1), edges)
            concave = (turns < 0).any(axis=1) | (edges == 0).any(axis=1)
            if concave.any():
                polygons = polygons[concave]
                rows = first_triangles[polygons, None] + np.arange(size - 2)
                ears = _clip_ears(outlines[concave])
                triangles[rows] = first_corners[polygons, None, None] + ears
    return triangles, owners


def strip_triangles(strip: np.ndarray) -> np.ndarray:
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    triangles[1::2] = triangles[1::2, [0, 2, 1]]
    return triangles


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.real * b.imag - a.imag * b.real


def _flatten(points: np.ndarray) -> np.ndarray:
    """[P, N, 3] to anticlockwise outlines [P, N] in the complex plane, by dropping an axis."""
    points = points.astype(np.float64) - points[:, :1]
    normals = np.cross(points, np.roll(points, -1, axis=1)).sum(axis=1)
    each, axis = np.arange(len(points)), np.abs(normals).argmax(axis=1)
    flip = np.sign(normals[each, axis])[:, None]
    return points[each, :, (axis + 1) % 3] + 1j * flip * points[each, :, (axis + 2) % 3]


def _clip_ears(outlines: np.ndarray) -> np.ndarray:
    """[P, N] outlines to [P, N - 2, 3] triangles. Each turn tries one corner of every outline."""
    count, size = outlines.shape
    if size > MAX_CONCAVE_CORNERS:
        raise InputError(
            f"has a concave face with {size:,} corners, and the limit is "
            f"{MAX_CONCAVE_CORNERS:,}. Export it with faces triangulated."
        )
    before = np.tile(np.roll(np.arange(size), 1), (count, 1))
    after = np.tile(np.roll(np.arange(size), -1), (count, 1))
    remaining = outlines.copy()
    triangles = np.empty((count, size - 2, 3), np.int64)
    tips, clipped, misses = np.zeros((3, count), np.int64)
    turn = 0
    while len(active := np.flatnonzero(clipped < size - 2)):
        tip = tips[active]
        left, right = before[active, tip], after[active, tip]
        a, b, c = (outlines[active, corner] for corner in (left, tip, right))
        stuck = (misses[active] >= size - clipped[active]) | (turn > _MOST_LAPS * size)
        ear = stuck | _is_ear(a, b, c, remaining, active)
        tips[active] = np.where(ear, left, right)
        misses[active] = np.where(ear & ~stuck, 0, misses[active] + 1)
        cut, left, tip, right = active[ear], left[ear], tip[ear], right[ear]
        triangles[cut, clipped[cut]] = np.stack([left, tip, right], axis=1)
        after[cut, left], before[cut, right] = right, left
        remaining[cut, tip] = np.nan
        clipped[cut] += 1
        turn += 1
    return triangles


def _is_ear(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, remaining: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    area = _cross(b - a, c - b)
    ear = (area == 0) & (((b - a).conj() * (c - b)).real <= 0)  # a spike or a repeated corner
    convex = area > 0
    a, b, c, others = a[convex, None], b[convex, None], c[convex, None], remaining[rows[convex]]
    # By position, not index: the bridge to a hole visits its two ends twice.
    inside = (others != a) & (others != b) & (others != c)
    slack = -1e-9 * area[convex, None]  # a corner on the cut blocks it, however it is rounded
    for start, end in ((a, b), (b, c), (c, a)):
        inside &= _cross(end - start, others - start) >= slack
    ear[convex] = ~inside.any(axis=1)
    return ear
