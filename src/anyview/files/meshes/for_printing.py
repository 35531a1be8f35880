"""The two forms in which print services take a textured mesh: 3MF, and an OBJ in a zip."""

import locale
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anyview.errors import import_extra
from anyview.files.images import encode_png
from anyview.files.meshes.arrays import distinct
from anyview.files.meshes.write import write_obj
from anyview.geometry.mesh import Mesh

_TEXTURE_RELATIONSHIP = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dtexture"
_TILE_STYLES = {"repeat": "Wrap", "clamp": "Clamp", "mirror": "Mirror"}


@contextmanager
def keeping_locale() -> Iterator[None]:
    """lib3mf switches the whole process to the C locale, and so Python's files to ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        yield
    finally:
        locale.setlocale(locale.LC_ALL, before)


@keeping_locale()
def write_3mf(mesh: Mesh, path: Path) -> None:
    """`mesh` is in millimetres, and has one texture."""
    lib3mf = import_extra("lib3mf", "print")
    wrapper, material = lib3mf.get_wrapper(), mesh.materials[0]
    assert material.texture is not None
    model = wrapper.CreateModel()
    model.SetUnit(lib3mf.ModelUnit.MilliMeter)

    attachment = model.AddAttachment("/3D/Textures/colour.png", _TEXTURE_RELATIONSHIP)
    attachment.ReadFromBuffer(encode_png(material.texture))
    texture = model.AddTexture2DFromAttachment(attachment)
    texture.SetContentType(lib3mf.TextureType.PNG)
    texture.SetTileStyleUV(*(lib3mf.TextureTileStyle[_TILE_STYLES[w]] for w in material.wrap))
    if material.nearest:
        texture.SetFilter(lib3mf.TextureFilter.Nearest)
    group = model.AddTexture2DGroup(texture)
    uv = mesh.uv.numpy().reshape(-1, 2)
    firsts, places = distinct(*uv.T)
    # 3MF measures v upwards from the bottom of the texture.
    ids = np.array([group.AddTex2Coord(lib3mf.Tex2Coord(u, 1 - v)) for u, v in uv[firsts].tolist()])

    solid = model.AddMeshObject()
    solid.SetGeometry(
        _structs(lib3mf.Position, mesh.vertices.numpy(), np.float32),
        _structs(lib3mf.Triangle, mesh.faces.numpy(), np.uint32),
    )
    properties = np.insert(ids[places].reshape(-1, 3), 0, group.GetUniqueResourceID(), axis=1)
    solid.SetAllTriangleProperties(_structs(lib3mf.TriangleProperties, properties, np.uint32))
    solid.SetObjectLevelProperty(group.GetUniqueResourceID(), int(ids[0]))
    model.AddBuildItem(solid, wrapper.GetIdentityTransform())
    try:
        model.QueryWriter("3mf").WriteToFile(str(path))
    except lib3mf.ELib3MFException as error:
        raise OSError(str(error)) from error


def write_zipped_obj(mesh: Mesh, path: Path) -> None:
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        write_obj(mesh, Path(scratch, "print.obj"))
        for file in sorted(Path(scratch).iterdir()):
            archive.write(file, file.name)


def _structs(struct: Any, rows: np.ndarray, dtype: type) -> Any:
    return (struct * len(rows)).from_buffer_copy(np.ascontiguousarray(rows, dtype))
