"""How an object lies on a table."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

_MOST_TOPPLES = 200


class Balance:
    """The convex hull of some points [V, 3], taken to be a uniform solid."""

    def __init__(self, points: np.ndarray) -> None:
        # A little thickness, so that a flat mesh has a hull too.
        points = points + np.random.default_rng(0).normal(0, 1e-6, points.shape)
        hull = ConvexHull(np.concatenate([points, points.mean(0) + 1e-4 * np.eye(3)]))
        inside = hull.points[hull.vertices].mean(0)
        corners = hull.points[hull.simplices] - inside
        centre = inside + np.average(corners.sum(1) / 4, 0, abs(np.linalg.det(corners)))
        self._normals = hull.equations[:, :3]
        self._heights = np.maximum(-(self._normals @ centre + hull.equations[:, 3]), 1e-12)

    def settle(self, down: np.ndarray) -> np.ndarray:
        """Which way is down once an object that was put down this way has stopped toppling."""
        for _ in range(_MOST_TOPPLES):
            # Lying on the facet below the centre of mass lowers it, unless it lies there already.
            below = self._normals[np.argmax(self._normals @ down / self._heights)]
            if np.array_equal(below, down):
                break
            down = below
        return down


def on_table(points: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, float]:
    """The rotation that turns `down` to -y, and the lift that then puts the points on the table."""
    rotation = Rotation.align_vectors([[0, -1, 0]], [down])[0].as_matrix()
    return rotation, float((points @ down).max())
