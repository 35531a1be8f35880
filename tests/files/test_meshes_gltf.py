"""glTF features, in documents small enough to work out on paper."""

import base64
import copy
import io
import json

import DracoPy
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from anyview.errors import InputError
from anyview.files.meshes import read_mesh

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], "f4")
CODES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def data_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class Gltf(dict):
    """One node with one triangle, to be edited."""

    def __init__(self, path):
        super().__init__(asset={"version": "2.0"}, buffers=[], bufferViews=[], accessors=[])
        self.path = path
        self.attributes = {"POSITION": self.accessor(TRIANGLE)}
        self.primitive = {"attributes": self.attributes}
        self.update(meshes=[{"primitives": [self.primitive]}], nodes=[{"mesh": 0}])

    def view(self, data):
        self["buffers"].append({"uri": data_uri(data), "byteLength": len(data)})
        self["bufferViews"].append({"buffer": len(self["bufferViews"]), "byteLength": len(data)})
        return len(self["bufferViews"]) - 1

    def accessor(self, values, dtype="f4", **more):
        values = np.array(values, dtype).reshape(len(values), -1)
        layout = {"componentType": CODES[dtype], "type": TYPES[values.shape[1]]}
        view = self.view(values.tobytes())
        self["accessors"].append({"bufferView": view, "count": len(values), **layout, **more})
        return len(self["accessors"]) - 1

    def add_texture(self, **reference):
        buffer = io.BytesIO()
        Image.new("RGBA", (2, 2), (9, 99, 199, 50)).save(buffer, "WEBP", lossless=True)
        self["images"] = [{"uri": data_uri(buffer.getvalue())}]
        self["textures"] = [{"extensions": {"EXT_texture_webp": {"source": 0}}}]
        colour = {"baseColorTexture": {"index": 0, **reference}}
        self["materials"] = [{"pbrMetallicRoughness": colour}]
        self.primitive["material"] = 0
        self.attributes["TEXCOORD_0"] = self.accessor(TRIANGLE[:, :2])

    def read(self):
        self.path.write_text(json.dumps(self))
        return read_mesh(self.path)

    def corners(self):
        mesh = self.read()
        return mesh.vertices[mesh.faces].numpy()


@pytest.fixture
def gltf(tmp_path):
    return Gltf(tmp_path / "m.gltf")


@pytest.mark.parametrize("seed", range(10))
def test_nested_transforms_keep_faces_pointing_outwards(gltf, seed):
    random = np.random.default_rng(seed)
    points = np.vstack([TRIANGLE, [0, 0, -1]])  # the last is behind the face
    for depth in range(3):
        turn = Rotation.from_quat(random.normal(size=4))
        scale, shift = random.normal(size=(2, 3))
        points = turn.apply(points * scale) + shift
        node = {"rotation": [*turn.as_quat()], "scale": [*scale], "translation": [*shift]}
        if depth == 1:
            columns = np.vstack([turn.apply(np.diag(scale)), shift])
            node = {"matrix": [*np.column_stack([columns, [0, 0, 0, 1]]).ravel()]}
        gltf["nodes"].append({**node, "children": [depth]})
    a, b, c = gltf.corners()[0]
    np.testing.assert_allclose(np.sort([a, b, c], axis=0), np.sort(points[:3], axis=0))
    assert np.cross(b - a, c - a) @ (points[3] - a) < 0


def test_only_the_default_scene_is_read(gltf):
    gltf["nodes"].append({"mesh": 0, "translation": [5, 0, 0]})
    gltf.update(scene=1, scenes=[{"nodes": [0]}, {"nodes": [1]}])
    np.testing.assert_array_equal(gltf.corners(), [TRIANGLE + np.array([5, 0, 0])])


def test_joints_pose_a_skin_and_its_own_node_does_not(gltf):
    unbind = np.tile(np.eye(4), (2, 1, 1))
    unbind[1, 3, :3] = (0, 0, -1)
    gltf["skins"] = [{"joints": [1, 2], "inverseBindMatrices": gltf.accessor(unbind)}]
    gltf["nodes"] = [
        {"mesh": 0, "skin": 0, "translation": [9, 9, 9]},
        {"scale": [2, 2, 2], "children": [2]},
        {"translation": [0, 0, 6]},
    ]
    gltf.attributes["JOINTS_0"] = gltf.accessor([[0, 1, 0, 0]] * 3, "u1")
    weights = [[255, 0, 0, 0], [204, 51, 0, 0], [0, 255, 0, 0]]
    gltf.attributes["WEIGHTS_0"] = gltf.accessor(weights, "u1", normalized=True)
    np.testing.assert_allclose(gltf.corners(), [[[0, 0, 0], [2, 0, 2], [0, 2, 10]]])


def test_a_sparse_morph_target_at_its_default_weight(gltf):
    sparse = {
        "count": 1,
        "indices": {"bufferView": gltf.view(bytes([2])), "componentType": 5121},
        "values": {"bufferView": gltf.view(np.float32([0, 0, 4]).tobytes())},
    }
    gltf["accessors"].append({"componentType": 5126, "type": "VEC3", "count": 3, "sparse": sparse})
    gltf.primitive["targets"] = [{"POSITION": 1}]
    gltf["meshes"][0]["weights"] = [0.5]
    assert gltf.corners().tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 2]]]


def test_quantised_and_padded_attributes(gltf):
    gltf["extensionsRequired"] = ["KHR_mesh_quantization"]
    padded = [[-128, 0, 0, 7], [127, 0, 0, 7], [0, 127, 0, 7]]
    gltf.attributes["POSITION"] = gltf.accessor(padded, "i1", normalized=True, type="VEC3")
    gltf["bufferViews"][-1]["byteStride"] = 4
    gltf.attributes["COLOR_0"] = gltf.accessor([[65535, 13107, 0, 0]] * 3, "u2", normalized=True)
    assert gltf.corners().tolist() == [[[-1, 0, 0], [1, 0, 0], [0, 1, 0]]]
    assert gltf.read().colours[0, 0].tolist() == pytest.approx([1, 0.2, 0])


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 4, 2, 3]), (6, [0, 1, 2, 3, 4])])
def test_strips_and_fans_cover_a_house_front(gltf, mode, order):
    house = [[0, 0, 0], [2, 0, 0], [2, 2, 0], [1, 3, 0], [0, 2, 0]]
    gltf.attributes["POSITION"] = gltf.accessor(house)
    gltf.primitive.update(mode=mode, indices=gltf.accessor(order, "u1"))
    a, b, c = gltf.corners().transpose(1, 0, 2)
    areas = np.cross(b - a, c - a)[:, 2] / 2
    assert areas.min() > 0 and areas.sum() == 5


def test_instances(gltf):
    attributes = {"TRANSLATION": gltf.accessor([[0, 0, 1], [0, 0, 2]])}
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf["nodes"][0].update(extensions=instancing, scale=[1, 1, 10])
    assert gltf.corners()[..., 2].tolist() == [[10] * 3, [20] * 3]


@pytest.mark.parametrize("options", [{}, {"preserve_order": True}, {"create_metadata": True}])
def test_draco(gltf, options):
    ball = trimesh.creation.icosphere(1)
    uv = {7: np.float32(ball.vertices[:, :2])}
    data = DracoPy.encode(ball.vertices, ball.faces, 16, generic_attributes=uv, **options)
    position = DracoPy.decode(data).get_attribute_by_type(0)["unique_id"]
    gltf.add_texture()
    gltf["accessors"].append({"componentType": 5125, "type": "SCALAR", "count": ball.faces.size})
    draco = {"bufferView": gltf.view(data), "attributes": {"POSITION": position, "TEXCOORD_0": 7}}
    gltf.primitive.update(indices=2, extensions={"KHR_draco_mesh_compression": draco})
    mesh = gltf.read()
    volume = trimesh.Trimesh(mesh.vertices, mesh.faces).volume
    assert volume == pytest.approx(ball.volume, rel=1e-3)
    np.testing.assert_allclose(mesh.uv, mesh.vertices[mesh.faces][..., :2], atol=1e-3)
    gltf["accessors"][2]["count"] = 3
    with pytest.raises(InputError, match="80 triangles where 1"):
        gltf.read()


def test_texture_transform_sampler_and_second_coordinates(gltf):
    transform = {"texCoord": 1, "scale": [2, 3], "rotation": np.pi / 2, "offset": [10, 20]}
    gltf.add_texture(extensions={"KHR_texture_transform": transform})
    gltf.attributes["TEXCOORD_1"] = gltf.accessor([[1, 0], [0, 1], [0, 0]])
    gltf["samplers"] = [{"wrapS": 33648, "wrapT": 33071, "magFilter": 9728}]
    gltf["textures"][0]["sampler"] = 0
    mesh = gltf.read()
    np.testing.assert_allclose(mesh.uv[0], [[10, 18], [13, 20], [10, 20]])
    (material,) = mesh.materials
    assert material.wrap == ("mirror", "clamp") and material.nearest
    assert material.texture[:, 0, 0].tolist() == [9, 99, 199]


def test_colour_from_a_glowing_texture_on_black(gltf):
    gltf.add_texture()
    glow = {"emissiveFactor": [1, 1, 1], "emissiveTexture": {"index": 0}}
    gltf["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]}, **glow}]
    (material,) = gltf.read().materials
    assert material.factor == (1, 1, 1) and material.texture is not None


def test_only_colour_textures_are_needed(gltf):
    gltf.add_texture()
    gltf["images"].append({"uri": "gone%20away.png"})
    gltf["textures"].append({"source": 1})
    gltf["materials"][0]["normalTexture"] = {"index": 1}
    gltf.read()
    gltf["textures"].reverse()
    with pytest.raises(InputError, match=r"gone away\.png"):
        gltf.read()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.update(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt"),
        (lambda g: g["asset"].update(version="1.0"), "version 1.0"),
        (lambda g: g["nodes"][0].update(children=[0]), "own ancestor"),
        (lambda g: g["nodes"].append({"children": [0, 0]}), "more than one parent"),
        (lambda g: g.primitive.update(mode=0), "no faces"),
        (lambda g: g["accessors"][0].update(count=3 * 10**9), "limit"),
        (lambda g: g["accessors"][0].update(count=3 * 10**6), "outside its buffer"),
        (lambda g: g["accessors"][0].pop("bufferView"), "no data"),
        (lambda g: g["buffers"][0].update(uri="http://example.invalid/m.bin"), "URL"),
    ],
)
def test_refusals(gltf, edit, message):
    edit(gltf)
    with pytest.raises(InputError, match=message):
        gltf.read()


def test_copies_count_towards_the_face_limit_before_any_buffer_is_read(gltf):
    gltf["accessors"][0]["count"] = 300_000
    gltf["buffers"][0]["uri"] = "absent.bin"
    gltf["nodes"] *= 1000
    with pytest.raises(InputError, match="100,000,000 triangles"):
        gltf.read()


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def test_any_wrong_value_gives_a_sound_mesh_or_an_input_error(gltf):
    gltf.add_texture(extensions={"KHR_texture_transform": {"scale": [1, 2]}})
    gltf.primitive["indices"] = gltf.accessor([0, 1, 2], "u2")
    gltf["nodes"][0]["scale"] = [1, 2, 3]
    refused = 0
    for owner, key in list(slots(gltf)):
        right = owner[key]
        for wrong in (None, -1, 2, 10**30, 0.5, float("nan"), "x", [], {}, [[1]]):
            owner[key] = copy.deepcopy(wrong)
            try:
                mesh = gltf.read()
            except InputError:
                refused += 1
            else:
                assert mesh.vertices[mesh.faces].isfinite().all() and mesh.uv.isfinite().all()
        owner[key] = right
    assert refused > 100


@pytest.mark.parametrize("name", ["barrel", "car", "dog", "sofa", "taxi", "teddy"])
def test_real_models_have_the_triangles_that_trimesh_finds(data, name):
    (path,) = (data / "meshes" / name).glob("*.gltf")
    mesh, other = read_mesh(path), trimesh.load_scene(path, skip_materials=True).to_mesh()
    ours = mesh.vertices[mesh.faces].mean(1).numpy()
    np.testing.assert_allclose(
        np.sort(ours, axis=0), np.sort(other.triangles_center, axis=0), atol=1e-5 * other.scale
    )
    textured = [material.texture is not None for material in mesh.materials]
    assert (sum(textured), len(textured)) == ((5, 6) if name == "taxi" else (1, 1))


def test_khronos_samples_agree_between_text_and_binary(data):
    binaries = list((data / "formats" / "gltf").glob("*/glTF-Binary/*.glb"))
    assert binaries
    for path in binaries:
        binary, text = read_mesh(path), read_mesh(path.parents[1] / "glTF" / f"{path.stem}.gltf")
        assert torch.equal(binary.vertices[binary.faces], text.vertices[text.faces])
        assert torch.equal(binary.uv, text.uv)
