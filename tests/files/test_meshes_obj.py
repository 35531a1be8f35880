"""OBJ and MTL, and where their textures may come from."""

import zipfile

import numpy as np
import pytest
from PIL import Image

from anyview import limits
from anyview.errors import InputError
from anyview.files.meshes import obj_syntax, read_mesh

POINTS = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\n"
FACE = "f 1/1 2/2 3/3\n"
ORANGE = [200, 100, 10]


def put_picture(path, colour=ORANGE):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (2, 2), tuple(colour)).save(path, "PNG")


def put_model(folder, mtl, body=POINTS + "usemtl a\n" + FACE, mtllib="m.mtl"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "m.mtl").write_bytes(f"newmtl a\n{mtl}\n".replace("\n", "\r\n").encode())
    (folder / "m.obj").write_text(f"mtllib {mtllib}\n{body}")
    return folder / "m.obj"


def texel(mesh):
    return mesh.materials[0].texture[:, 0, 0].tolist()


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("my skin #2.png", "model/my skin #2.png"),
        ('"my skin.png"  # quoted', "model/my skin.png"),
        ("Maps\\SKIN.PNG", "model/maps/skin.png"),
        ("C:\\Users\\Zoë\\skin.png", "model/skin.png"),
        ("/home/artist/job/colour/skin.png", "model/colour/skin.png"),
        ("D:/job/skin.png", "textures/skin.png"),
        ("..\\art\\skin.png", "art/skin.png"),
        ("../../../old/skin.png", "model/skin.png"),
        ("-bm 0.5 -s 1 1 1 -blendu off -mm 0 1 -cc off 2 tone.png", "model/2 tone.png"),
        ("caf\u00e9.png", "model/cafe\u0301.png"),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_finds_textures_as_exporters_name_them(tmp_path, written, stored, zipped):
    put_picture(tmp_path / stored)
    path = put_model(tmp_path / "model", f"\tmap_Kd {written}\nmap_Bump absent.png")
    if zipped:
        files = [file for file in tmp_path.rglob("*") if file.is_file()]
        path = tmp_path / "model.ZIP"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/model/._m.obj", "litter")
            for file in files:
                archive.write(file, file.relative_to(tmp_path))
    assert texel(read_mesh(path)) == ORANGE


@pytest.mark.parametrize("kd", ["0 0 0", "0.8 0.8 0.8"])
def test_kd_does_not_darken_a_texture(tmp_path, kd):
    put_picture(tmp_path / "t.png")
    mesh = read_mesh(put_model(tmp_path, f"Kd {kd}\nmap_Kd t.png"))
    assert mesh.materials[0].factor == (1, 1, 1)
    assert mesh.uv.tolist() == [[[0, 1], [1, 1], [0, 0]]]


def test_texture_options_move_the_coordinates(tmp_path):
    put_picture(tmp_path / "t.png")
    mesh = read_mesh(put_model(tmp_path, "map_Kd -s 2 4 1 -o 0.5 -1 -clamp on t.png"))
    assert mesh.uv.tolist() == [[[0.5, 2], [2.5, 2], [0.5, -2]]]
    assert mesh.materials[0].wrap == ("clamp", "clamp")


def test_every_material_in_every_library_is_kept(tmp_path):
    put_picture(tmp_path / "t.png")
    (tmp_path / "more colours.mtl").write_text("newmtl Material #2\nKd 0.5 0 1 # violet")
    body = f"{POINTS}usemtl a\n{FACE}usemtl Material #2\n{FACE}usemtl a\n{FACE}f 1 2 3"
    mtllib = "M.MTL more colours.mtl"
    mesh = read_mesh(put_model(tmp_path, "Kd 1 0 0\nmap_Kd t.png", body, mtllib))
    first, second, third, without_uv = (mesh.materials[index] for index in mesh.face_materials)
    assert first is third and first.texture is not None
    assert second.factor == pytest.approx((0.214, 0, 1), abs=1e-3)
    assert without_uv.texture is None and without_uv.factor == pytest.approx((1, 0, 0), abs=1e-6)


@pytest.mark.parametrize("top", [1, 255])
def test_vertex_colours(tmp_path, top):
    path = tmp_path / "m.obj"
    path.write_text(f"v 0 0 0 {top} 0 0\nv 1 0 0 0 {top / 2} 0\nv 0 1 0 0 0 {top}\nf 1 2 3")
    mesh = read_mesh(path)
    np.testing.assert_allclose(mesh.colours[0], np.diag([1, 0.214, 1]), atol=1e-3)
    assert mesh.materials[0].factor == (1, 1, 1)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"mtl": "map_Kd gone.png"}, "gone.png"),
        ({"mtl": "map_Kd m.obj"}, "m.obj"),
        ({"mtl": "map_Kd https://example.invalid/t.png"}, "URL"),
        ({"mtl": "", "mtllib": "gone.mtl"}, "gone.mtl"),
        ({"mtl": "", "body": POINTS + "usemtl unheard\n" + FACE}, "unheard"),
        ({"mtl": "", "body": POINTS}, "no faces"),
        ({"mtl": "", "body": "v nan 0 0\n" + POINTS + FACE}, "NaN"),
        ({"mtl": "", "body": POINTS + "f 1 2 4"}, "vertex beyond"),
        ({"mtl": "", "body": POINTS + "f 0 1 2"}, "vertex beyond"),
        ({"mtl": "", "body": POINTS + "f 1 1 2"}, "area"),
        ({"mtl": "", "body": "v 0,5 0 0\n" + POINTS + FACE}, "numbers"),
    ],
)
def test_errors_name_what_is_wrong(tmp_path, changes, named):
    put_picture(tmp_path / "t.png")
    with pytest.raises(InputError, match=rf"m\.obj: .*{named}"):
        read_mesh(put_model(tmp_path, **changes))


@pytest.mark.parametrize(
    "reference", ["../../far/t.png", "{far}", "link.png", "linked/t.png", "../.hidden/t.png"]
)
def test_reads_nothing_further_afield(tmp_path, reference):
    far, folder = tmp_path / "far" / "t.png", tmp_path / "pack" / "model"
    put_picture(far)
    put_picture(tmp_path / "pack" / ".hidden" / "t.png")
    path = put_model(folder, f"map_Kd {reference.format(far=far)}")
    (folder / "link.png").symlink_to(far)
    (folder / "linked").symlink_to(far.parent)
    with pytest.raises(InputError, match="cannot find"):
        read_mesh(path)


def test_a_missing_texture_is_not_borrowed_from_another_model(tmp_path):
    put_picture(tmp_path / "other model" / "t.png")
    with pytest.raises(InputError, match="cannot find"):
        read_mesh(put_model(tmp_path / "model", "map_Kd t.png"))


def test_textures_are_sized_together_before_decoding(tmp_path, monkeypatch):
    for name in "ab":
        Image.new("RGB", (500, 500)).save(tmp_path / f"{name}.png")
    body = f"{POINTS}usemtl a\n{FACE}usemtl b\n{FACE}"
    path = put_model(tmp_path, "map_Kd a.png\nnewmtl b\nmap_Kd b.png", body)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(InputError, match="limit"):
        read_mesh(path)


@pytest.mark.parametrize("seed", range(24))
def test_any_spelling_gives_the_same_triangles(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(obj_syntax, "_BLOCK_BYTES", int(random.integers(7, 600)))
    points, uvs, lines, corners, corner_uvs = [], [], [], [], []
    for _ in range(20):
        for _ in range(3):
            points.append(random.normal(size=3) * 10.0 ** random.integers(-6, 6))
            uvs.append(random.random(2))
            lines.append(["v", *map(str, points[-1]), *["1.0"][: random.integers(2)]])
            lines.append(["vt", *map(str, uvs[-1]), *["0"][: random.integers(2)]])
        lines.append([random.choice(["vn 0 0 1", "g f v", "s off", "# f 1 2 3", "l 1 2", ""])])
        form = random.choice(["{}", "{}/{}", "{}//1", "{}/{}/1", "{}/{}/"])
        picks = random.integers(len(points), size=(3, 2))
        written = np.where(random.random((3, 2)) < 0.5, picks + 1, picks - len(points))
        lines.append(["f", *(form.format(*pair) for pair in written)])
        corners.append([points[index] for index in picks[:, 0]])
        flipped = [(uvs[index][0], 1 - uvs[index][1]) for index in picks[:, 1]]
        corner_uvs.append(flipped if form.count("{}") == 2 else np.zeros((3, 2)))
    newline = ["\n", "\r\n", "\r"][seed % 3]
    gaps = [" ", "\t", "   "] + [f" \\{newline}"] * (newline != "\r")
    text = newline.join(
        random.choice(["", " \t"]) + random.choice(gaps).join(line) + random.choice(["", " # 1/2"])
        for line in lines
    )
    (tmp_path / "m.obj").write_bytes(text.encode("utf-8-sig" if seed % 2 else "utf-8"))
    mesh = read_mesh(tmp_path / "m.obj")
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], corners)
    np.testing.assert_allclose(mesh.uv, corner_uvs, atol=1e-7)


def star(random):
    count = random.integers(4, 30)
    angles = (np.arange(count) + 0.9 * random.random(count)) * 2 * np.pi / count
    return np.stack([np.cos(angles), np.sin(angles)], 1) * random.uniform(0.05, 1, (count, 1))


def comb(random):
    heights = random.integers(1, 4, random.integers(2, 12))  # with repeated and collinear corners
    top = [(x + side, height) for x, height in enumerate(heights) for side in (0, 1)]
    return np.array([(0, 0), (len(heights), 0), *top[::-1]], float)


def keyhole(random):
    outer, hole = [(0, 0), (4, 0), (4, 4), (0, 4)], [(1, 1), (1, 3), (3, 3), (3, 1)]
    return np.array([*outer, outer[0], *hole, hole[0]], float)


@pytest.mark.parametrize("outline_of", [star, comb, keyhole])
def test_concave_polygons_are_covered_exactly_once(tmp_path, outline_of):
    random = np.random.default_rng(0)
    lines, expected = [], []
    for _ in range(150):
        outline = np.roll(outline_of(random), random.integers(30), axis=0)
        axes = np.linalg.qr(random.normal(size=(3, 3)))[0][:2]
        lines += [f"v {x} {y} {z}" for x, y, z in outline @ axes + random.normal(size=3)]
        lines.append("f " + " ".join(map(str, range(-len(outline), 0))))
        x, y = outline.T
        expected.append((len(x) - 2, np.cross(*axes), x @ np.roll(y, -1) - y @ np.roll(x, -1)))
    (tmp_path / "m.obj").write_text("\n".join(lines))
    mesh = read_mesh(tmp_path / "m.obj")
    a, b, c = mesh.vertices[mesh.faces.T].numpy()
    spans = np.split(np.cross(b - a, c - a), np.cumsum([count for count, *_ in expected])[:-1])
    for span, (_, normal, shoelace) in zip(spans, expected, strict=True):
        assert (span @ normal).min() > -1e-9
        assert (span @ normal).sum() == pytest.approx(shoelace)


def test_a_material_with_no_library_is_not_grey_in_silence(tmp_path, caplog):
    path = tmp_path / "bare.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl oak\nf 1 2 3\n")
    read_mesh(path)
    assert "'oak' has no colour" in caplog.text
