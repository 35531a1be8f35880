"""Choose a reader, and turn whatever goes wrong into one message that names the file."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from anyview.errors import InputError
from anyview.files.meshes.gltf import read_gltf
from anyview.files.meshes.obj import read_obj
from anyview.files.meshes.parts import assemble
from anyview.files.meshes.ply import read_ply
from anyview.files.meshes.sources import Archive, Folder, Source
from anyview.files.meshes.stl import read_stl
from anyview.geometry.mesh import Mesh

# Richest first: this is the order of preference in a zip with one model in several formats.
_READERS = {
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".obj": read_obj,
    ".ply": read_ply,
    ".stl": read_stl,
}
# What following a damaged file's indices, lengths and types can raise.
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    EOFError,
    RecursionError,
    NotImplementedError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


def read_mesh(path: str | Path) -> Mesh:
    """The mesh as its file describes it: every material, in the file's world coordinates."""
    path = Path(path)
    try:
        return _read_file(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}). Check its permissions.") from error
    except _DAMAGE as error:
        detail = f"no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path}: damaged, or not really a {path.suffix} file ({detail[:200]}). "
            "Download or export it again."
        ) from error


def _read_file(path: Path) -> Mesh:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{problem}. Give the path of an OBJ, glTF, GLB, PLY, STL or zip file.")
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as packed:
            archive = Archive(packed, list(_READERS))
            return _read_source(archive, archive.mesh.suffix.lower())
    if suffix not in _READERS:
        raise InputError(
            "unknown mesh format. Export it as OBJ, glTF, GLB, PLY or STL. "
            "A photo goes to anyview image."
        )
    return _read_source(Folder(path), suffix)


def _read_source(source: Source, suffix: str) -> Mesh:
    if source.size(source.mesh) == 0:
        raise InputError("the file is empty. Download or export it again.")
    with np.errstate(all="ignore"):  # `assemble` reports numbers that are not finite
        return assemble(_READERS[suffix](source))
