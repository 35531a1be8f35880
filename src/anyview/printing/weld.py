"""Join a mesh's triangles by index, as a printer needs them.

Files repeat a vertex wherever a texture or a normal has a seam. Merging by position closes those
seams, but also fuses parts that merely touch. So edges are glued in pairs, and vertices follow.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from anyview.geometry.mesh import Mesh
from anyview.geometry.surface import connected

_TOLERANCE = 1e-6  # of the longest side: a few times the rounding of float32


@dataclass(frozen=True)
class Soundness:
    open_edges: int  # with one triangle
    tangled_edges: int  # with more than two, or two that disagree on which side is outside
    parts: int
    volume: float

    @property
    def watertight(self) -> bool:
        return not self.open_edges and not self.tangled_edges


def to_size(mesh: Mesh, longest: float) -> Mesh:
    """Scaled, and moved so that no coordinate is negative, as 3MF recommends."""
    used = mesh.vertices[mesh.faces.unique()]
    low, high = used.amin(0), used.amax(0)
    vertices = (mesh.vertices - low) * (longest / (high - low).max())
    return Mesh(vertices, mesh.faces, mesh.uv, mesh.materials, mesh.face_materials)


def weld(mesh: Mesh) -> Mesh:
    """The same surface and texture coordinates, with shared vertices and outward triangles."""
    points, faces = _merge_points(mesh.vertices.numpy(), mesh.faces.numpy())
    kept = _proper_faces(faces)
    faces, uv = faces[kept], mesh.uv.numpy()[kept]
    turned = _against_neighbours(faces)
    faces[turned], uv[turned] = faces[turned, ::-1], uv[turned, ::-1]
    turned = _inside_out(points, faces)
    faces[turned], uv[turned] = faces[turned, ::-1], uv[turned, ::-1]
    corner_vertices = _glue(faces)
    vertices = np.empty((corner_vertices.max(initial=-1) + 1, 3))
    vertices[corner_vertices] = points[faces.ravel()]
    return Mesh(
        torch.from_numpy(vertices),
        torch.from_numpy(corner_vertices.reshape(-1, 3)),
        torch.from_numpy(uv),
        mesh.materials,
        mesh.face_materials[kept],
    )


def soundness(mesh: Mesh) -> Soundness:
    points, faces = mesh.vertices.numpy(), mesh.faces.numpy()
    edges, rising = _half_edges(faces)
    uses, rises = np.bincount(edges), np.bincount(edges, rising)
    parts = _components(len(points), faces.ravel(), np.roll(faces, -1, 1).ravel())
    return Soundness(
        open_edges=int((uses == 1).sum()),
        tangled_edges=int(((uses > 2) | (uses == 2) & (rises != 1)).sum()),
        parts=len(np.unique(parts)),
        volume=_volume(points, faces),
    )


def _components(count: int, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return connected(torch.from_numpy(np.stack([these, those])), count).numpy()


def _merge_points(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points, places = np.unique(vertices[faces.ravel()], axis=0, return_inverse=True)
    near = KDTree(points).query_pairs(_TOLERANCE * np.ptp(points, 0).max(), output_type="ndarray")
    clusters = _components(len(points), *near.T)
    return points[np.unique(clusters, return_index=True)[1]], clusters[places].reshape(-1, 3)


def _proper_faces(faces: np.ndarray) -> np.ndarray:
    """The faces that have three different corners and do not repeat an earlier face."""
    lowest_first = np.take_along_axis(faces, (faces.argmin(1)[:, None] + range(3)) % 3, 1)
    firsts = np.sort(np.unique(lowest_first, axis=0, return_index=True)[1])
    return firsts[(faces != np.roll(faces, 1, 1)).all(1)[firsts]]


def _half_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the edge that leaves each corner: its number, and whether its vertex index rises."""
    start, end = faces.ravel(), np.roll(faces, -1, 1).ravel()
    keys = np.minimum(start, end) << 32 | np.maximum(start, end)
    return np.unique(keys, return_inverse=True)[1], start < end


def _plain_pairs(edges: np.ndarray) -> np.ndarray:
    """[2, n]: the corners at which each edge with just two triangles starts."""
    order = edges.argsort()
    return order[np.bincount(edges)[edges[order]] == 2].reshape(-1, 2).T


def _against_neighbours(faces: np.ndarray) -> np.ndarray:
    """The faces that are wound the other way from most of their part."""
    edges, rising = _half_edges(faces)
    this, that = _plain_pairs(edges)
    # Nodes 2f and 2f + 1 are the front and the back of face f.
    fronts, continued = this // 3 * 2, that // 3 * 2 + (rising[this] == rising[that])
    sides = _components(2 * len(faces), np.r_[fronts, fronts ^ 1], np.r_[continued, continued ^ 1])
    front, back = sides[::2], sides[1::2]
    votes = np.bincount(front, minlength=len(sides))
    return (votes[front] < votes[back]) | (votes[front] == votes[back]) & (front > back)


def _inside_out(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The faces of parts that face inwards. A part within another's bounds may be a cavity, so
    it turns only with that one. Open parts have no inside, and turn with the whole."""
    if not len(faces):
        return np.zeros(0, bool)
    edges, _ = _half_edges(faces)
    pairs = _plain_pairs(edges) // 3
    parts = _components(len(faces), *pairs)
    corners = (points - points.mean(0))[faces]
    volumes = np.bincount(parts, np.linalg.det(corners))
    low, high = np.full((len(volumes), 3), np.inf), np.full((len(volumes), 3), -np.inf)
    np.minimum.at(low, parts, corners.min(1))
    np.maximum.at(high, parts, corners.max(1))
    closed = np.bincount(parts[pairs.ravel()], minlength=len(volumes)) == 3 * np.bincount(parts)
    turned = np.where(closed, volumes < 0, volumes.sum() < 0)
    if turned.any():
        for part in np.flatnonzero(closed):
            around = np.flatnonzero(((low < low[part]) & (high > high[part])).all(1))
            if len(around):
                turned[part] = turned[
                    around[np.ptp([low[around], high[around]], 0).sum(1).argmax()]
                ]
    return turned[parts]


def _glue(faces: np.ndarray) -> np.ndarray:
    """A vertex for each corner. Where many triangles meet in an edge, each part keeps to itself."""
    edges, rising = _half_edges(faces)
    parts = _components(len(faces), *_plain_pairs(edges) // 3).repeat(3)
    order = np.lexsort((parts, rising, edges))
    uses, rises = np.bincount(edges), np.bincount(edges[rising], minlength=len(edges))
    # In `order` an edge's falling uses come first, then its rising ones; the nth of each are glued.
    edge = edges[order]
    rank, falls = np.arange(len(order)) - (uses.cumsum() - uses)[edge], uses[edge] - rises[edge]
    places = np.flatnonzero(rank < np.minimum(falls, rises[edge]))
    this, that = order[places], order[places + falls[places]]
    following = np.roll(np.arange(faces.size).reshape(-1, 3), -1, 1).ravel()
    return _components(faces.size, np.r_[this, following[this]], np.r_[following[that], that])


def _volume(points: np.ndarray, faces: np.ndarray) -> float:
    return float(np.linalg.det((points - points.mean(0))[faces]).sum() / 6)
