"""PLY, STL, zips, damaged files and the writers."""

import dataclasses
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from anyview import limits
from anyview.errors import InputError
from anyview.evaluation.mitsuba_setup import ready_mitsuba
from anyview.files.meshes import encode_glb, read_mesh, write_glb, write_obj
from anyview.geometry.mesh import Material, Mesh

XYZ = ["property float x", "property float y", "property float z"]
CORNERS = "property list uchar int vertex_indices"
SQUARE = [("fff", (x, y, 0)) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
ENCODINGS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


def put_ply(folder, encoding, header, rows):
    text = "\r\n".join(["ply", f"format {encoding} 1.0", *header, "end_header", ""]).encode()
    for layout, values in rows:
        if encoding == "ascii":
            text += " ".join(map(str, values)).encode() + b"\n"
        else:
            text += struct.pack(ENCODINGS[encoding] + layout, *values)
    (folder / "m.ply").write_bytes(text)
    return folder / "m.ply"


def textured_ball(offset=0.0):
    ball, random = trimesh.creation.icosphere(1), torch.Generator().manual_seed(0)
    faces = torch.tensor(ball.faces)
    uv = torch.rand(len(ball.vertices), 2, generator=random)[faces]
    uv[::3] = torch.rand(uv[::3].shape, generator=random)  # seams
    texture = torch.randint(256, (3, 6, 10), generator=random, dtype=torch.uint8)
    material = Material(texture, wrap=("clamp", "clamp"))
    return Mesh(torch.tensor(ball.vertices) + offset, faces, uv, (material,), faces[:, 0] * 0)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("most_corners", [3, 6])
def test_ply_polygons_keep_their_own_colours(tmp_path, encoding, most_corners):
    random = np.random.default_rng(most_corners)
    sizes = random.integers(3, most_corners + 1, 40)
    points, faces = [], []
    for height, size in enumerate(sizes):
        indices = range(len(points), len(points) + size)
        points += [("fff", (x, x * x, height)) for x in range(size)]
        colour = [255 * (height >> bit & 1) for bit in range(3)]
        faces.append((f"hB{size}i3B", (-1, size, *indices, *colour)))
    header = [f"element vertex {len(points)}", *XYZ, "element face 40", "property short flags"]
    header += [CORNERS, *(f"property uchar {name}" for name in ("red", "green", "blue"))]
    mesh = read_mesh(put_ply(tmp_path, encoding, header, points + faces))
    heights = np.repeat(np.arange(40), sizes - 2)[:, None]
    assert (mesh.vertices[mesh.faces][..., 2].numpy() == heights).all()
    np.testing.assert_allclose(mesh.colours[:, 1], heights >> np.arange(3) & 1, atol=1e-6)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_with_two_texture_files(tmp_path, encoding):
    header = ["comment TextureFile red one.png", "comment TextureFile blue.png"]
    header += ["element vertex 4", *XYZ, "element face 2", CORNERS]
    header += ["property list uchar float texcoord", "property int texnumber"]
    faces = [
        ("B3iB6fi", (3, 0, 1, 2, 6, 0, 0, 1, 0, 1, 1, 1)),
        ("B3iB6fi", (3, 0, 2, 3, 6, 0, 0.25, 1, 1, 0, 1, 0)),
    ]
    path = put_ply(tmp_path, encoding, header, SQUARE + faces)
    Image.new("RGB", (1, 1), "red").save(tmp_path / "red one.png")
    with pytest.raises(InputError, match=r"blue\.png"):
        read_mesh(path)
    Image.new("RGB", (1, 1), "blue").save(tmp_path / "blue.png")
    mesh = read_mesh(path)
    texels = [mesh.materials[index].texture.flatten().tolist() for index in mesh.face_materials]
    assert texels == [[0, 0, 255], [255, 0, 0]]
    assert mesh.uv.tolist() == [[[0, 1], [1, 1], [1, 0]], [[0, 0.75], [1, 0], [0, 0]]]


def test_ply_strips(tmp_path):
    header = ["element vertex 4", *XYZ, "element tristrips 1", CORNERS]
    strips = ("", (10, 0, 1, 3, 2, -1, 0, 1, 3, 2, -1))
    mesh = read_mesh(put_ply(tmp_path, "ascii", header, [*SQUARE, strips]))
    assert mesh.faces.tolist() == [[0, 1, 3], [1, 2, 3]] * 2


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_ply_vertex_colours_written_by_trimesh(tmp_path, encoding):
    box = trimesh.creation.box()
    box.visual.vertex_colors = np.uint8(128 * (box.vertices > 0))
    box.export(tmp_path / "m.ply", encoding=encoding)
    mesh = read_mesh(tmp_path / "m.ply")
    np.testing.assert_allclose(mesh.colours, 0.2159 * (box.triangles > 0), atol=1e-4)


@pytest.mark.parametrize("kind", ["text", "binary", "binary that says solid"])
def test_stl_is_welded(tmp_path, kind):
    ball = trimesh.creation.icosphere(1)
    if kind == "text":
        data = ball.export(file_type="stl_ascii").replace("solid", "solid vertex a").encode()
    else:
        data = ball.export(file_type="stl")
    (tmp_path / "m.STL").write_bytes(b"solid" + data[5:] if "solid" in kind else data)
    mesh = read_mesh(tmp_path / "m.STL")
    assert len(mesh.vertices) == len(ball.vertices) and mesh.colours is None
    np.testing.assert_allclose(mesh.vertices[mesh.faces], ball.triangles, atol=1e-6)


@pytest.mark.parametrize(("title", "packed"), [(b"", 0xFC00), (b"COLOR=\0\0\xff\xff", 0x001F)])
def test_stl_red_in_both_colour_conventions(tmp_path, title, packed):
    facet = struct.pack("<80sI12fH", title, 1, *[0] * 6, 1, 0, 0, 0, 1, 0, packed)
    (tmp_path / "m.stl").write_bytes(facet)
    np.testing.assert_allclose(read_mesh(tmp_path / "m.stl").colours[0, 0], [1, 0, 0], atol=1e-6)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def claiming_size(archive, size):
    place = archive.rindex(b"PK\1\2") + 24
    return archive[:place] + struct.pack("<I", size) + archive[place + 4 :]


def ply_claiming(faces):
    lines = ["ply", "format binary_big_endian 1.0", f"element face {faces}", CORNERS, "end_header"]
    return "\n".join(lines).encode() + b"\n\3" + bytes(12)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("m.fbx", lambda: b"x", "unknown mesh format"),
        ("m.obj", lambda: b"", "empty"),
        ("m.glb", lambda: b"<html>", "not really a .glb"),
        ("m.ply", lambda: ply_claiming(0), "no faces"),
        ("m.ply", lambda: ply_claiming(10**9), "limit"),
        ("m.ply", lambda: ply_claiming(10**7), "too short"),
        ("m.stl", lambda: bytes(80) + struct.pack("<I", 10**7), "too short"),
        ("m.zip", lambda: zipped({"a.txt": "x"}), "holds no OBJ"),
        ("m.zip", lambda: zipped({"a.obj": "x", "b.stl": "x"}), "a.obj, b.stl"),
        ("m.zip", lambda: claiming_size(zipped({"a.ply": "ply"}), 2**31), "limit"),
        ("m.zip", lambda: claiming_size(zipped({"a.gltf": bytes(2**25)}), 99), "damaged"),
    ],
)
def test_bad_files_are_refused_in_little_memory(tmp_path, name, make, message):
    (tmp_path / name).write_bytes(make())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_mesh(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.obj: no such file"):
        read_mesh(tmp_path / "gone.obj")


@pytest.mark.parametrize("suffix", ["obj", "glb", "ply", "stl"])
def test_the_face_limit_is_exact(tmp_path, monkeypatch, suffix):
    trimesh.creation.box().export(path := tmp_path / f"m.{suffix}")
    monkeypatch.setattr(limits, "MAX_FACES", 12)
    assert len(read_mesh(path).faces) == 12
    monkeypatch.setattr(limits, "MAX_FACES", 11)
    with pytest.raises(InputError, match="limit is 11"):
        read_mesh(path)


@pytest.mark.parametrize("kind", ["obj", "glb", "ply", "ply_ascii", "stl", "stl_ascii", "zip"])
def test_damage_gives_a_sound_mesh_or_an_input_error(tmp_path, kind):
    box, glb = trimesh.creation.box(), encode_glb(textured_ball())
    own = {"glb": glb, "zip": zipped({"m.glb": glb})}
    own["ply_ascii"] = box.export(file_type="ply", encoding="ascii")
    whole = own.get(kind) or box.export(file_type=kind)
    whole = np.frombuffer(whole.encode() if isinstance(whole, str) else whole, np.uint8)
    random, path, refused = np.random.default_rng(0), tmp_path / f"m.{kind[:3]}", 0
    for _ in range(200):
        damaged = whole[: random.integers(1, 5 * len(whole))].copy()
        damaged[random.integers(len(damaged), size=2)] = random.choice(whole), random.integers(256)
        path.write_bytes(damaged.tobytes())
        try:
            mesh = read_mesh(path)
        except InputError:
            refused += 1
        else:
            assert mesh.faces.min() >= 0 and mesh.vertices[mesh.faces].isfinite().all()
    assert refused > 20


@pytest.mark.parametrize("offset", [0, 5e6])
@pytest.mark.parametrize(("write", "suffix"), [(write_glb, "glb"), (write_obj, "obj")])
def test_written_files_read_back_here_and_in_trimesh(tmp_path, write, suffix, offset):
    mesh, path = textured_ball(offset), tmp_path / f"my ball.v2.{suffix}"
    write(mesh, path)
    back, other = read_mesh(path), trimesh.load_scene(path, process=False).to_mesh()
    for corners in (back.vertices[back.faces], other.triangles):
        np.testing.assert_allclose(corners, mesh.vertices[mesh.faces], atol=1e-7, rtol=0)
    assert torch.equal(back.uv, mesh.uv)
    assert torch.equal(back.materials[0].texture, mesh.materials[0].texture)
    np.testing.assert_allclose(other.visual.uv[other.faces] * (1, -1) + (0, 1), mesh.uv, atol=1e-6)
    material = other.visual.material
    if suffix == "obj":
        assert torch.equal(back.vertices, mesh.vertices) and torch.equal(back.faces, mesh.faces)
        image = material.image
    else:
        assert material.doubleSided and material.metallicFactor == 0
        assert back.materials[0].wrap == ("clamp", "clamp")
        image = material.baseColorTexture
    np.testing.assert_array_equal(image, mesh.materials[0].texture.permute(1, 2, 0))


def test_mitsuba_finds_the_same_texel_at_the_same_place(tmp_path):
    mitsuba = pytest.importorskip("mitsuba")
    ready_mitsuba()
    mesh = textured_ball()
    write_obj(mesh, tmp_path / "m.obj")
    scene = mitsuba.load_dict(
        {"type": "scene", "ball": {"type": "obj", "filename": str(tmp_path / "m.obj")}}
    )
    bitmap = {"filename": str(tmp_path / "m.png"), "raw": True, "filter_type": "nearest"}
    texture = mitsuba.load_dict({"type": "bitmap", **bitmap})
    for centre, (u, v) in zip(mesh.vertices[mesh.faces].mean(1), mesh.uv.mean(1), strict=True):
        hit = scene.ray_intersect(mitsuba.Ray3f((2 * centre).tolist(), (-centre).tolist()))
        expected = mesh.materials[0].texture[:, int(v * 6), int(u * 10)] / 255
        np.testing.assert_allclose(np.array(texture.eval(hit)), expected, atol=2e-3)


def test_writers_refuse_colours_that_they_would_lose():
    mesh = textured_ball()
    with pytest.raises(ValueError, match="Bake"):
        encode_glb(dataclasses.replace(mesh, colours=torch.zeros(len(mesh.faces), 3, 3)))
