"""One glTF primitive's triangles and vertex attributes, plain or Draco."""

import io
from typing import IO

import DracoPy
import numpy as np

from anyview.files.meshes.gltf_data import Document, Json, as_floats, extension
from anyview.files.meshes.parts import check_faces, check_indices, check_vertices
from anyview.files.meshes.polygons import strip_triangles

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_DRACO = "KHR_draco_mesh_compression"


def declared_faces(document: Document, primitive: Json) -> int:
    """Zero for points and lines. Loads no buffer."""
    mode = primitive.get("mode", _TRIANGLES)
    if mode not in (_TRIANGLES, _STRIP, _FAN) or "POSITION" not in primitive["attributes"]:
        return 0
    count = document.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
    return count // 3 if mode == _TRIANGLES else max(count - 2, 0)


class Primitive:
    """Holds only the vertices that its faces use: many primitives may share one large buffer."""

    def __init__(self, document: Document, primitive: Json) -> None:
        self._document = document
        self._accessors: dict[str, int] = primitive["attributes"]
        self._targets: list[dict[str, int]] = primitive.get("targets", [])
        self._decoded: dict[str, np.ndarray] = {}
        if draco := extension(primitive, _DRACO):
            faces, self._decoded = _decode_draco(
                document, draco, declared_faces(document, primitive)
            )
            count = len(self._decoded["POSITION"])
        else:
            for index in (self._accessors["POSITION"], primitive.get("indices")):
                if index is not None and not document.has_data(index):
                    raise ValueError("a mesh's positions or indices have no data")
            count = len(document.stored(self._accessors["POSITION"]))
            faces = _faces(document, primitive, count)
        check_indices(faces, count, "vertex")
        self._rows, self.faces = _compact(faces, count)

    def __contains__(self, name: str) -> bool:
        return name in self._accessors

    def attribute(self, name: str) -> np.ndarray:
        accessor = self._accessors[name]
        stored = self._decoded[name] if name in self._decoded else self._document.stored(accessor)
        # Colours and weights are fractions, whether or not the exporter says so.
        is_fraction = name.startswith(("COLOR", "WEIGHTS"))
        return as_floats(stored[self._rows], is_fraction or self._document.is_normalised(accessor))

    def morphed(self, name: str, weights: tuple[float, ...]) -> np.ndarray:
        values = self.attribute(name)
        for weight, target in zip(weights, self._targets, strict=False):
            if weight and name in target:
                values += weight * self._document.floats(target[name], self._rows)
        return values


def _faces(document: Document, primitive: Json, vertex_count: int) -> np.ndarray:
    if "indices" in primitive:
        indices = document.stored(primitive["indices"])[:, 0].astype(np.int64)
    else:
        indices = np.arange(vertex_count)
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _STRIP:
        return strip_triangles(indices)
    if mode == _FAN:
        return np.stack([indices[1:-1], indices[2:], np.full_like(indices[2:], indices[0])], axis=1)
    return indices[: len(indices) // 3 * 3].reshape(-1, 3)


def _compact(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    if vertex_count > faces.size:  # sorting a few faces beats marking many vertices
        rows, places = np.unique(faces, return_inverse=True)
        return rows, places.reshape(-1, 3)
    used = np.zeros(vertex_count, bool)
    used[faces] = True
    return np.flatnonzero(used), (used.cumsum() - 1)[faces]


def _decode_draco(
    document: Document, draco: Json, declared: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    data = bytes(document.view(draco["bufferView"]))
    faces, vertices = _draco_counts(io.BytesIO(data))
    check_faces(faces)
    check_vertices(vertices)
    if faces > declared:  # the limits were checked against the declared count
        raise ValueError(f"Draco data has {faces:,} triangles where {declared:,} are declared")
    try:
        mesh = DracoPy.decode(data)
    except Exception as error:  # DracoPy's errors share no narrower base
        raise ValueError(f"its Draco data does not decode: {error}") from error
    attributes = {
        name: np.asarray(mesh.get_attribute_by_unique_id(number)["data"])
        for name, number in draco["attributes"].items()
    }
    return np.asarray(mesh.faces, np.int64).reshape(-1, 3), attributes


def _draco_counts(stream: IO[bytes]) -> tuple[int, int]:
    """Faces and vertices from the header of a Draco 2.2 mesh, the version that glTF specifies."""
    header = stream.read(11)
    if header[:8] != b"DRACO\x02\x02\x01":
        raise ValueError("its compressed geometry is not a Draco 2.2 mesh")
    is_edgebreaker, has_metadata = header[8], header[10] & 0x80
    if has_metadata:
        for _ in range(_varint(stream)):
            _varint(stream)  # the attribute that it describes
            _skip_metadata(stream)
        _skip_metadata(stream)
    if not is_edgebreaker:
        return _varint(stream), _varint(stream)
    stream.read(1)  # the kind of traversal
    vertices = _varint(stream)
    return _varint(stream), vertices


def _skip_metadata(stream: IO[bytes]) -> None:
    for _ in range(_varint(stream)):
        stream.read(stream.read(1)[0])  # a key
        stream.read(_varint(stream))  # its value
    for _ in range(_varint(stream)):
        stream.read(stream.read(1)[0])
        _skip_metadata(stream)


def _varint(stream: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
