"""The artefact files of a run folder. docs/runs.md describes them."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from anyview.errors import InputError
from anyview.files.images import decode_image, encode_jpeg, encode_png, read_image
from anyview.files.meshes import read_mesh, write_glb, write_obj
from anyview.files.patches import read_patch, write_patch
from anyview.geometry.mesh import Material, Mesh
from anyview.subject.base import Exhibit
from anyview.subject.patch import PatchExhibit
from anyview.subject.picture import PictureExhibit
from anyview.subject.solid import MeshExhibit

KINDS = (PictureExhibit.kind, MeshExhibit.kind, PatchExhibit.kind)
SAMPLES = "views.jpg"
_MESH_ARRAYS = ("vertices", "faces", "uv", "face_materials", "colours")


def write_exhibit(exhibit: Exhibit, folder: Path) -> None:
    if isinstance(exhibit, PictureExhibit):
        (folder / "original.png").write_bytes(encode_png(exhibit.original))
        (folder / "adversarial.png").write_bytes(encode_png(exhibit.adversarial))
        if exhibit.jpeg:
            (folder / "adversarial.jpg").write_bytes(exhibit.jpeg)
    elif isinstance(exhibit, PatchExhibit):
        write_patch(exhibit, folder)
    else:
        write_glb(exhibit.adversarial, folder / "adversarial.glb")
        write_obj(exhibit.adversarial, folder / "adversarial.obj")
        _write_original_mesh(exhibit.original, folder / "original.npz")


def read_exhibit(kind: str, folder: Path, device: torch.device) -> Exhibit:
    if kind == PatchExhibit.kind:
        return read_patch(folder, device)
    if kind == MeshExhibit.kind:
        original = _read_original_mesh(folder / "original.npz")
        adversarial = read_mesh(folder / "adversarial.glb")
        if len(adversarial.faces) != len(original.faces):
            raise InputError(f"{folder / 'adversarial.glb'} is not the mesh that this run saved.")
        return MeshExhibit(original, adversarial, device)
    jpeg = folder / "adversarial.jpg"
    pixels = read_image(jpeg if jpeg.is_file() else folder / "adversarial.png")
    compressed = jpeg.read_bytes() if jpeg.is_file() else None
    return PictureExhibit(read_image(folder / "original.png"), pixels, device, compressed)


def write_samples(samples: Tensor, folder: Path) -> None:
    """One row of views of the original above one row of the adversarial."""
    sheet = samples.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    (folder / SAMPLES).write_bytes(encode_jpeg(sheet, 92))


def read_samples(folder: Path) -> Tensor:
    sheet = read_image(folder / SAMPLES)
    side = sheet.shape[1] // 2
    return sheet.reshape(3, 2, side, -1, side).permute(1, 3, 0, 2, 4)


def _write_original_mesh(mesh: Mesh, path: Path) -> None:
    """The input with all its materials, so that the run can be measured against it anywhere."""
    fields = {name: getattr(mesh, name) for name in _MESH_ARRAYS}
    arrays = {name: tensor.numpy() for name, tensor in fields.items() if tensor is not None}
    keys: dict[int, str] = {}
    materials = []
    for material in mesh.materials:
        if material.texture is not None and id(material.texture) not in keys:
            key = keys[id(material.texture)] = f"texture_{len(keys)}"
            arrays[key] = np.frombuffer(encode_png(material.texture), np.uint8)
        materials.append({**vars(material), "texture": keys.get(id(material.texture))})
    np.savez(path, materials=json.dumps(materials), **arrays)


def _read_original_mesh(path: Path) -> Mesh:
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
    except Exception as error:  # NumPy and zipfile have many ways to say so
        raise InputError(f"{path} is missing or damaged ({error}). Make the run again.") from error
    textures = {
        key: decode_image(array.tobytes(), str(path))
        for key, array in arrays.items()
        if key.startswith("texture_")
    }
    materials = tuple(
        Material(textures.get(m["texture"]), tuple(m["factor"]), tuple(m["wrap"]), m["nearest"])
        for m in json.loads(arrays["materials"].item())
    )
    tensors = {name: torch.from_numpy(arrays[name]) for name in _MESH_ARRAYS if name in arrays}
    return Mesh(materials=materials, **tensors)
