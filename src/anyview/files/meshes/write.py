"""Write a mesh that has one baked texture as GLB or OBJ."""

import json
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np

from anyview.files.images import encode_png
from anyview.files.meshes.arrays import distinct
from anyview.files.meshes.gltf_materials import NEAREST, WRAPS
from anyview.geometry.mesh import Mesh

_ROWS_AT_ONCE = 2**15
_LINEAR, _TRILINEAR = 9729, 9987
_FLOAT, _UNSIGNED_INT = 5126, 5125
_VERTEX_DATA, _INDEX_DATA = 34962, 34963
# A mesh this many times its own size from the origin would lose detail in float32.
_FAR_AWAY = 16


def write_glb(mesh: Mesh, path: str | Path) -> None:
    Path(path).write_bytes(encode_glb(mesh))


def encode_glb(mesh: Mesh) -> bytes:
    """glTF has one UV for each vertex, so vertices on a seam are repeated."""
    png, material = _encode_texture(mesh), mesh.materials[0]
    vertices, corners, uv = _arrays(mesh)
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    centre = (low + high) / 2
    node: dict[str, Any] = {"mesh": 0}
    if np.abs(centre).max() > _FAR_AWAY * (high - low).max():
        node["translation"] = centre.tolist()
        vertices = vertices - centre
    firsts, indices = distinct(uv.view(np.int64)[:, 0], corners)
    positions = vertices[corners[firsts]].astype("<f4")

    binary, views = bytearray(), []
    for data, usage in (
        (positions.tobytes(), {"target": _VERTEX_DATA}),
        (uv[firsts].astype("<f4").tobytes(), {"target": _VERTEX_DATA}),
        (indices.astype("<u4").tobytes(), {"target": _INDEX_DATA}),
        (png, {}),
    ):
        views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(data), **usage})
        binary += data
        binary += bytes(-len(data) % 4)
    wrap_codes = {name: code for code, name in WRAPS.items()}
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    per_vertex = {"componentType": _FLOAT, "count": len(positions)}
    # glTF's default is a metal, which looks dark without an environment to reflect.
    matt = {"baseColorTexture": {"index": 0}, "metallicFactor": 0, "roughnessFactor": 1}
    document = {
        "asset": {"version": "2.0", "generator": "anyview"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [node],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": matt, "doubleSided": True}],
        "textures": [{"source": 0, "sampler": 0}],
        "images": [{"bufferView": 3, "mimeType": "image/png"}],
        "samplers": [
            {
                "magFilter": NEAREST if material.nearest else _LINEAR,
                "minFilter": _TRILINEAR,
                "wrapS": wrap_codes[material.wrap[0]],
                "wrapT": wrap_codes[material.wrap[1]],
            }
        ],
        "accessors": [
            {"bufferView": 0, "type": "VEC3", **per_vertex, **bounds},
            {"bufferView": 1, "type": "VEC2", **per_vertex},
            {
                "bufferView": 2,
                "type": "SCALAR",
                "componentType": _UNSIGNED_INT,
                "count": len(indices),
            },
        ],
        "bufferViews": views,
        "buffers": [{"byteLength": len(binary)}],
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks: list[bytes | bytearray] = [struct.pack("<I4s", len(text), b"JSON"), text]
    chunks += [struct.pack("<I4s", len(binary), b"BIN"), binary]
    return b"".join([struct.pack("<4sII", b"glTF", 2, 12 + sum(map(len, chunks))), *chunks])


def write_obj(mesh: Mesh, path: str | Path) -> None:
    """Also writes an MTL and a PNG file with the same stem."""
    path = Path(path)
    library, texture = path.with_suffix(".mtl"), path.with_suffix(".png")
    png, wrap = _encode_texture(mesh), set(mesh.materials[0].wrap)
    vertices, corners, uv = _arrays(mesh)
    # Many readers take an option for part of the file name, so it is written only if it matters.
    options = ""
    if wrap != {"repeat"} and (uv.min() < -1e-6 or uv.max() > 1 + 1e-6):
        if wrap != {"clamp"}:
            raise ValueError("OBJ can only repeat or clamp both axes. Bake the mesh first.")
        options = "-clamp on "
    texture.write_bytes(png)
    library.write_text(
        f"newmtl surface\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\nd 1\nillum 1\n"
        f"map_Kd {options}{texture.name}\n",
        encoding="utf-8",
    )
    firsts, uv_indices = distinct(uv.view(np.int64)[:, 0])
    upright = uv[firsts].astype(np.float64) * (1, -1) + (0, 1)
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.write(f"mtllib {library.name}\n")
        _write_rows(stream, "v %r %r %r\n", vertices)
        _write_rows(stream, "vt %r %r\n", upright)
        stream.write("usemtl surface\n")
        pairs = np.stack([corners, uv_indices], axis=1).reshape(-1, 6) + 1
        _write_rows(stream, "f %d/%d %d/%d %d/%d\n", pairs)


def _write_rows(stream: IO[str], template: str, rows: np.ndarray) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        stream.write(template * len(block) % tuple(block.ravel().tolist()))


def _arrays(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices [V, 3], and each corner's vertex [3F] and texture coordinates [3F, 2]."""
    vertices = mesh.vertices.double().numpy(force=True)
    uv = np.ascontiguousarray(mesh.uv.numpy(force=True), np.float32).reshape(-1, 2)
    return vertices, mesh.faces.numpy(force=True).ravel(), uv


def _encode_texture(mesh: Mesh) -> bytes:
    material, *others = mesh.materials
    is_tinted = tuple(material.factor) != (1, 1, 1) or mesh.colours is not None
    if others or is_tinted or material.texture is None:
        raise ValueError("Only a mesh coloured by one texture alone can be written. Bake it first.")
    return encode_png(material.texture)
