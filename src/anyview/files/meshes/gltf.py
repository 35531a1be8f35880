"""glTF and GLB: place every primitive of the default scene in the world."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.gltf_data import Document, Json, extension
from anyview.files.meshes.gltf_materials import paint_primitive
from anyview.files.meshes.gltf_primitives import Primitive, declared_faces
from anyview.files.meshes.parts import Part, check_faces, check_indices
from anyview.files.meshes.sources import Source

MAX_PRIMITIVES = 200_000  # each takes a pass in Python; plain copies of a mesh count once
_INSTANCING = "EXT_mesh_gpu_instancing"


class _Shape(NamedTuple):
    """Nodes with the same shape differ only by a matrix, so they are placed together."""

    mesh: int
    skin: int | None
    weights: tuple[float, ...]


def read_gltf(source: Source) -> list[Part]:
    document = Document(source)
    worlds, shown = _walk_nodes(document)
    shapes: dict[_Shape, list[tuple[Json, np.ndarray]]] = defaultdict(list)
    for index in shown:
        node = document.item("nodes", index)
        if "mesh" in node:
            weights = node.get("weights") or document.item("meshes", node["mesh"]).get(
                "weights", ()
            )
            shapes[_Shape(node["mesh"], node.get("skin"), tuple(weights))].append(
                (node, worlds[index])
            )
    if "nodes" not in document.json:  # a bare library of meshes
        for index in range(len(document.json.get("meshes", []))):
            shapes[_Shape(index, None, ())].append(({}, np.eye(4)))

    surfaces, total, primitive_count = {}, 0, 0
    for shape, nodes in shapes.items():
        primitives = document.item("meshes", shape.mesh)["primitives"]
        primitive_count += len(primitives)
        if primitive_count > MAX_PRIMITIVES:
            raise InputError(
                f"has more than {MAX_PRIMITIVES:,} primitives, which is the limit. "
                "Join its objects in a mesh editor."
            )
        counts = [declared_faces(document, primitive) for primitive in primitives]
        total += sum(counts) * sum(_instance_count(document, node) for node, _ in nodes)
        check_faces(total)
        if any(counts):
            surfaces[shape] = [
                each for each, count in zip(primitives, counts, strict=True) if count
            ]

    parts = []
    for shape, primitives in surfaces.items():
        matrices = np.concatenate(
            [world @ _instances(document, node) for node, world in shapes[shape]]
        )
        joints = None if shape.skin is None else _joint_matrices(document, shape.skin, worlds)
        parts += [_place(document, each, shape.weights, matrices, joints) for each in primitives]
    return parts


def _walk_nodes(document: Document) -> tuple[np.ndarray, list[int]]:
    """Every node's world matrix, and the nodes that the default scene shows."""
    nodes = document.json.get("nodes", [])
    children = [child for node in nodes for child in node.get("children", [])]
    if len(set(children)) < len(children):
        raise ValueError("a node has more than one parent")
    roots = sorted(set(range(len(nodes))) - set(children))
    in_scene = set(roots)
    if document.json.get("scenes"):
        in_scene = set(document.item("scenes", document.json.get("scene", 0)).get("nodes", []))
    worlds = _compose(
        np.array([node.get("translation", (0, 0, 0)) for node in nodes], float).reshape(
            len(nodes), 3
        ),
        np.array([node.get("rotation", (0, 0, 0, 1)) for node in nodes], float).reshape(
            len(nodes), 4
        ),
        np.array([node.get("scale", (1, 1, 1)) for node in nodes], float).reshape(len(nodes), 3),
    )
    shown, reached = [], 0
    pending = [(root, np.eye(4), False, True) for root in reversed(roots)]
    while pending:
        index, parent, is_in_scene, is_visible = pending.pop()
        node = document.item("nodes", index)
        local = (
            np.array(node["matrix"], float).reshape(4, 4).T if "matrix" in node else worlds[index]
        )
        worlds[index] = parent @ local
        is_in_scene |= index in in_scene
        is_visible &= bool(extension(node, "KHR_node_visibility").get("visible", True))
        if is_in_scene and is_visible:
            shown.append(index)
        reached += 1
        for child in reversed(node.get("children", [])):
            pending.append((child, worlds[index], is_in_scene, is_visible))
    if reached < len(nodes):
        raise ValueError("a node is its own ancestor")
    return worlds, shown


def _compose(translations: np.ndarray, quaternions: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """[N, 4, 4] matrices that scale, rotate and then translate."""
    lengths = np.linalg.norm(quaternions, axis=1, keepdims=True)
    unit = (quaternions / np.where(lengths > 0, lengths, 1))[:, None]
    axis, cosine = unit[..., :3], unit[..., 3:]
    twice = 2 * np.cross(axis, np.eye(3))
    turned_axes = np.eye(3) + cosine * twice + np.cross(axis, twice)
    matrices = np.tile(np.eye(4), (len(quaternions), 1, 1))
    matrices[:, :3, :3] = turned_axes.transpose(0, 2, 1) * scales[:, None]
    matrices[:, :3, 3] = translations
    return matrices


def _instance_count(document: Document, node: Json) -> int:
    accessors = extension(node, _INSTANCING).get("attributes", {})
    return max(map(document.count, accessors.values()), default=1)


def _instances(document: Document, node: Json) -> np.ndarray:
    accessors = extension(node, _INSTANCING).get("attributes")
    if not accessors:
        return np.eye(4)[None]
    count = _instance_count(document, node)
    defaults = {"TRANSLATION": (0, 0, 0), "ROTATION": (0, 0, 0, 1), "SCALE": (1, 1, 1)}
    return _compose(
        *(
            document.floats(accessors[name]) if name in accessors else np.tile(default, (count, 1))
            for name, default in defaults.items()
        )
    )


def _joint_matrices(document: Document, skin_index: int, worlds: np.ndarray) -> np.ndarray:
    skin = document.item("skins", skin_index)
    joints = worlds[skin["joints"]]
    if "inverseBindMatrices" not in skin:
        return joints
    unbind = document.floats(skin["inverseBindMatrices"], slice(len(joints)))
    return joints @ unbind.reshape(-1, 4, 4).transpose(0, 2, 1)


def _skin(
    primitive: Primitive, positions: np.ndarray, joints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Posed positions, and whether each vertex's joints mirror it."""
    posed, total, handedness = np.zeros_like(positions), *np.zeros((2, len(positions)))
    signs = np.sign(np.linalg.det(joints[:, :3, :3]))
    group = 0
    while f"JOINTS_{group}" in primitive:
        weights = primitive.attribute(f"WEIGHTS_{group}")
        indices = primitive.attribute(f"JOINTS_{group}").astype(np.int64) * (weights != 0)
        check_indices(indices, len(joints), "joint")
        for index, weight in zip(indices.T, weights.T, strict=True):
            moved = np.einsum("vij,vj->vi", joints[index, :3, :3], positions) + joints[index, :3, 3]
            posed += weight[:, None] * moved
            handedness += weight * signs[index]
            total += weight
        group += 1
    return np.where(total[:, None] == 0, positions, posed / total[:, None]), handedness < 0


def _place(
    document: Document,
    description: Json,
    weights: tuple[float, ...],
    matrices: np.ndarray,
    joints: np.ndarray | None,
) -> Part:
    primitive = Primitive(document, description)
    paint, uv = paint_primitive(document, description.get("material"), primitive)
    positions, faces = primitive.morphed("POSITION", weights), primitive.faces
    if joints is not None and "JOINTS_0" in primitive:
        # The joints alone place a skinned mesh: its own node's transform does not apply.
        vertices, is_mirrored = _skin(primitive, positions, joints)
        mirrored = is_mirrored[faces[None, :, :1]]
    else:
        linear = matrices[:, :3, :3]
        vertices = positions @ linear.transpose(0, 2, 1) + matrices[:, None, :3, 3]
        mirrored = np.linalg.det(linear)[:, None, None] < 0
    corners = np.where(mirrored, faces[:, [0, 2, 1]], faces)  # [instances, faces, 3]
    first_vertices = len(positions) * np.arange(len(corners))[:, None, None]

    def at_corners(values: np.ndarray, width: int) -> np.ndarray:
        return values[:, :width].astype(np.float32)[corners].reshape(corners.size // 3, 3, width)

    return Part(
        vertices.reshape(len(corners) * len(positions), 3),
        (corners + first_vertices).reshape(-1, 3),
        [paint],
        uv=None if uv is None else at_corners(uv, 2),
        colours=at_corners(primitive.attribute("COLOR_0"), 3) if "COLOR_0" in primitive else None,
    )
