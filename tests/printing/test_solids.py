import io
import locale
import zipfile
from xml.etree import ElementTree

import lib3mf
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial import KDTree

import anyview
from anyview.cli import main
from anyview.files.meshes.for_printing import keeping_locale
from anyview.geometry.mesh import Material, Mesh
from anyview.printing.weld import soundness, weld


@keeping_locale()
def read_strictly(path):
    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(path))
    assert reader.GetWarningCount() == 0
    objects = model.GetMeshObjects()
    assert objects.MoveNext()
    return model, objects.GetCurrentMeshObject()


def soup(triangles):
    """Each corner's texture coordinates are its x and y, so that any mix-up shows."""
    corners = torch.from_numpy(np.array(triangles))
    faces = torch.arange(len(corners) * 3).view(-1, 3)
    return Mesh(
        corners.view(-1, 3), faces, corners[..., :2].float(), (Material(),), faces[:, 0] * 0
    )


def as_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices.numpy(), mesh.faces.numpy(), process=False)


def test_the_files_hold_the_runs_surface_at_true_size(object_run, capsys):
    before = {file: file.read_bytes() for file in object_run.iterdir()}
    own_locale = locale.setlocale(locale.LC_ALL)
    with pytest.raises(SystemExit, match="0"):
        main(["print", str(object_run), "--size", "8cm"])
    assert locale.setlocale(locale.LC_ALL) == own_locale
    assert "Warning" not in capsys.readouterr().out
    assert all(file.read_bytes() == content for file, content in before.items())
    _model, solid = read_strictly(object_run / "print.3mf")
    assert solid.IsManifoldAndOriented()

    with zipfile.ZipFile(object_run / "print.3mf") as package:
        root = ElementTree.fromstring(package.read("3D/3dmodel.model"))
        texture = Image.open(io.BytesIO(package.read(root.find(".//{*}texture2d").get("path")[1:])))

    def numbers(tag, names, kind):
        return np.array([[kind(e.get(n)) for n in names] for e in root.iterfind(f".//{{*}}{tag}")])

    vertices, faces = numbers("vertex", "xyz", float), numbers("triangle", ("v1", "v2", "v3"), int)
    uv = numbers("tex2coord", "uv", float)[numbers("triangle", ("p1", "p2", "p3"), int)]
    assert root.get("unit") == "millimeter"
    assert trimesh.Trimesh(vertices, faces, process=False).volume == pytest.approx(20 * 40 * 80)
    assert vertices.min() == 0

    # trimesh measures v from the bottom, as 3MF does.
    saved = trimesh.load(object_run / "adversarial.glb", force="mesh", process=False)
    wanted = KDTree(np.c_[(saved.vertices - saved.bounds[0]) * 20, saved.visual.uv])
    assert wanted.query(np.c_[vertices[faces.ravel()], uv.reshape(-1, 2)])[0].max() < 1e-3
    assert np.array_equal(texture, saved.visual.material.baseColorTexture.convert("RGB"))

    zipped = trimesh.load(object_run / "print-obj.zip", process=False)
    (zipped,) = zipped.geometry.values()
    assert wanted.query(np.c_[zipped.vertices, zipped.visual.uv])[0].max() < 1e-3
    assert np.array_equal(zipped.visual.material.image, texture)


def test_holes_and_a_fine_pattern_are_warned_of(make_object, tmp_path):
    result = make_object(faces=11)
    with pytest.raises(anyview.InputError, match="out="):
        anyview.print_run(result)
    printout = anyview.print_run(result, "5mm", out=tmp_path)
    holes, fineness = printout.warnings
    assert "not watertight: 3 edges" in holes
    assert "finer than the printer's resolution" in fineness


def test_welding_repairs_seams_winding_and_stray_triangles():
    ball, random = trimesh.creation.icosphere(2), np.random.default_rng(0)
    triangles = ball.triangles[:, ::-1] + random.normal(0, 1e-7, ball.triangles.shape)
    triangles[::7] = triangles[::7, ::-1]
    welded = weld(soup([*triangles, triangles[3], triangles[5][[0, 0, 1]]]))
    truth = as_trimesh(welded)
    assert truth.is_volume and len(truth.vertices) == len(ball.vertices)
    assert truth.volume == pytest.approx(ball.volume, rel=1e-4)
    assert torch.allclose(welded.uv, welded.vertices[welded.faces][..., :2].float(), atol=1e-5)


@pytest.mark.parametrize("offset", [(1, 1, 0), (1, 1, 1)])
def test_parts_that_touch_are_manifold_by_index(offset):
    cube = trimesh.creation.box().triangles
    welded = weld(soup(np.random.default_rng(0).permutation([*cube, *(cube + offset)])))
    assert as_trimesh(welded).is_volume and len(welded.vertices) == 16
    assert soundness(welded).watertight and soundness(welded).parts == 2


def test_a_cavity_keeps_facing_inwards():
    cube = trimesh.creation.box().triangles
    assert as_trimesh(weld(soup([*(2 * cube), *cube[:, ::-1]]))).volume == pytest.approx(7)


@pytest.mark.parametrize("flipped", [False, True])
def test_each_part_faces_outwards_whichever_way_the_others_do(flipped):
    cube = trimesh.creation.box().triangles
    triangles = np.array([*(3 * cube), *cube[:, ::-1], *(2 * cube[:, ::-1] + 5)])
    welded = weld(soup(triangles[:, ::-1] if flipped else triangles))
    assert as_trimesh(welded).volume == pytest.approx(27 - 1 + 8)
    assert torch.allclose(welded.uv, welded.vertices[welded.faces][..., :2].float())
