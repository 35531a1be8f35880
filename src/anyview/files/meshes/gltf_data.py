"""A glTF or GLB document and the arrays that it holds."""

import base64
import json
import struct
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.parts import Picture, check_bytes, check_vertices
from anyview.files.meshes.sources import Source

Json = dict[str, Any]

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_GLB_HEADER = struct.Struct("<4sIII4s")
_CHUNK_HEADER_BYTES = 8
_UNDERSTOOD = (
    "KHR_draco_mesh_compression",
    "KHR_mesh_quantization",
    "KHR_texture_transform",
    "KHR_node_visibility",
    "EXT_texture_webp",
    "EXT_texture_avif",
    "EXT_mesh_gpu_instancing",
    # These families are about lighting, or else their base colour is read.
    "KHR_materials_",
    "KHR_lights_",
    "EXT_lights_",
)


def extension(owner: Json, name: str) -> Json:
    return owner.get("extensions", {}).get(name, {})


def as_floats(values: np.ndarray, normalised: bool) -> np.ndarray:
    if normalised and values.dtype.kind in "iu":
        return np.maximum(values / np.iinfo(values.dtype).max, -1)
    return values.astype(np.float64)


class Document:
    """Buffers are loaded on first use, so that limits are checked on the description alone."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._buffers: dict[int, memoryview] = {}
        self._pictures: dict[int, Picture] = {}
        self._sparse: dict[int, np.ndarray] = {}
        self._bytes_made = 0
        self._binary_start = None
        with source.open(source.mesh) as stream:
            start = stream.read(_GLB_HEADER.size)
            if start.startswith(b"glTF"):
                _, version, _, length, _ = _GLB_HEADER.unpack(start)
                _check_version(version)
                self.json: Json = json.loads(
                    stream.read(min(length, source.size(source.mesh))).rstrip(b"\0")
                )
                self._binary_start = _GLB_HEADER.size + length + _CHUNK_HEADER_BYTES
            else:
                self.json = json.loads(start + stream.read(source.size(source.mesh)))
        _check_version(self.json.get("asset", {}).get("version", 2))
        for name in self.json.get("extensionsRequired", []):
            if not name.startswith(_UNDERSTOOD):
                raise InputError(
                    f"needs the glTF extension {name}, which is not supported. Export it without: "
                    "plain or Draco geometry, and PNG, JPEG or WebP textures."
                )

    def item(self, kind: str, index: int) -> Json:
        items = self.json.get(kind, [])
        if not 0 <= index < len(items):
            raise ValueError(f"it refers to {kind}[{index}], which does not exist")
        return items[index]

    def count(self, accessor: int) -> int:
        count = self.item("accessors", accessor)["count"]
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"an accessor's count is {count}")
        return count

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        buffer = self._buffer(view["buffer"])
        start = view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(buffer):
            raise ValueError("a buffer is shorter than declared")
        return buffer[start : start + view["byteLength"]]

    def stored(self, index: int) -> np.ndarray:
        """An accessor's values [count, width] in their stored type, without a copy if possible."""
        accessor = self.item("accessors", index)
        shape = (self.count(index), _WIDTHS[accessor["type"]])
        check_vertices(shape[0])
        dtype = np.dtype(_COMPONENTS[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self._array(accessor, shape, dtype)
        else:
            values = np.broadcast_to(np.zeros((), dtype), shape)
        if "sparse" not in accessor:
            return values
        if index not in self._sparse:
            self._make_room(values.nbytes)
            sparse = accessor["sparse"]
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._array(sparse["indices"], (sparse["count"], 1), index_type)[:, 0]
            patched = values.copy() if "bufferView" in accessor else np.zeros(shape, dtype)
            patched[rows] = self._array(sparse["values"], (len(rows), shape[1]), dtype)
            self._sparse[index] = patched
        return self._sparse[index]

    def floats(self, index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return as_floats(self.stored(index)[rows], self.is_normalised(index))

    def has_data(self, index: int) -> bool:
        return not self.item("accessors", index).keys().isdisjoint(("bufferView", "sparse"))

    def is_normalised(self, index: int) -> bool:
        return bool(self.item("accessors", index).get("normalized"))

    def picture(self, index: int) -> Picture:
        if index not in self._pictures:
            image = self.item("images", index)
            name = f"texture '{image.get('name', index)}'"
            if "bufferView" in image:
                view = self.view(image["bufferView"])
                self._make_room(len(view))
                self._pictures[index] = Picture(name, bytes(view))
            elif image["uri"].startswith("data:"):
                self._pictures[index] = Picture(name, _decode_data_uri(image["uri"]))
            else:
                self._pictures[index] = self._source.picture(
                    self._file_name(image["uri"]), self._source.mesh
                )
        return self._pictures[index]

    def _make_room(self, size: int) -> None:
        self._bytes_made += size
        check_bytes(self._bytes_made)

    def _array(self, place: Json, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        view = self.view(place["bufferView"])
        row_bytes = shape[1] * dtype.itemsize
        stride = self.item("bufferViews", place["bufferView"]).get("byteStride") or row_bytes
        start = place.get("byteOffset", 0)
        if (
            start < 0
            or stride < row_bytes
            or start + stride * (shape[0] - 1) + row_bytes > len(view)
        ):
            raise ValueError("an accessor runs outside its buffer")
        return np.ndarray(shape, dtype, view, start, (stride, dtype.itemsize))

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            source, uri = self._source, self.item("buffers", index).get("uri")
            if uri is None:
                if self._binary_start is None:
                    raise ValueError("a buffer has no uri")
                buffer = memoryview(source.read(source.mesh))[self._binary_start :]
            elif uri.startswith("data:"):
                buffer = memoryview(_decode_data_uri(uri))
            else:
                path = source.require(self._file_name(uri), source.mesh, "buffer")
                buffer = memoryview(source.read(path))
            self._buffers[index] = buffer
        return self._buffers[index]

    def _file_name(self, uri: str) -> str:
        """Some exporters forget to escape, so a % may also stand for itself."""
        literal = self._source.find(uri, self._source.mesh)
        return uri if literal else unquote(uri)


def _decode_data_uri(uri: str) -> bytes:
    kind, _, payload = uri.partition(",")
    data = unquote_to_bytes(payload)
    return base64.b64decode(data) if kind.endswith(";base64") else data


def _check_version(version: object) -> None:
    if str(version).partition(".")[0] != "2":
        raise InputError(f"is glTF version {version}. Export it as glTF 2.0.")
