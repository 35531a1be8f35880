"""The rows of a study as the user wrote them: in a CSV file, as a folder, or in Python."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyview.errors import InputError
from anyview.files.images import IMAGE_SUFFIXES
from anyview.files.runs import SETTINGS
from anyview.files.tables import class_cell, read_table

MESH_SUFFIXES = frozenset({".glb", ".gltf", ".obj", ".ply", ".stl", ".zip"})
_ALIASES = {
    **dict.fromkeys(["filename", "file name", "path", "image", "mesh"], "file"),
    **dict.fromkeys(["target class", "target label"], "target"),
    **dict.fromkeys(["label", "true class", "true classes", "true label"], "true"),
}

Listing = str | Path | Iterable[Mapping[str, Any]]


@dataclass(frozen=True)
class Request:
    place: str  # where the user will find it, such as "line 4"
    file: str
    path: Path
    target: Any = None
    true: Any = None
    fault: str = ""

    @property
    def kind(self) -> str:
        return "object" if self.path.suffix.lower() in MESH_SUFFIXES else "image"


def read_requests(listing: Listing, needs_target: bool) -> list[Request]:
    if not isinstance(listing, str | Path):
        return _from_mappings(listing)
    path = Path(listing)
    return _from_folder(path) if path.is_dir() else _from_table(path, needs_target)


def _from_table(path: Path, needs_target: bool) -> list[Request]:
    rows = read_table(path, ["file"], ["target", "true"], _ALIASES, keep_faulty=True)
    # A forgotten or misspelt target must not quietly become an untargeted job.
    if needs_target and not any(row["target"] for row in rows):
        raise InputError(
            f"{path} gives no targets. Add a column called target, or give --target with a "
            "class, random or untargeted."
        )
    blank = "It has no target. Give a class, random or untargeted."
    return [
        Request(
            place=f"line {row.line}",
            file=row["file"],
            path=path.parent / row["file"].replace("\\", "/"),
            target=class_cell(row["target"]) or None,
            true=_true_cell(row["true"]) or None,
            fault=row.fault or (blank if needs_target and not row["target"] else ""),
        )
        for row in rows
    ]


def _true_cell(cell: str) -> str:
    """This column holds sets, so 7,0 is two classes."""
    return cell if cell.endswith(",0") else class_cell(cell)


def _from_folder(folder: Path) -> list[Request]:
    files = sorted(_files_under(folder))
    meshes = [file for file in files if file.suffix.lower() in MESH_SUFFIXES - {".zip"}]
    # Pictures in or below a mesh's folder are its textures and previews.
    mesh_folders = {mesh.parent for mesh in meshes}
    photos = [
        file
        for file in files
        if file.suffix.lower() in IMAGE_SUFFIXES and mesh_folders.isdisjoint(file.parents)
    ]
    if not (found := sorted(meshes + photos)):
        raise InputError(f"{folder} holds no images or meshes. Give another folder, or a CSV file.")
    return [
        Request(f"file {number}", file.relative_to(folder).as_posix(), file)
        for number, file in enumerate(found, 1)
    ]


def _files_under(folder: Path) -> Iterable[Path]:
    try:
        visible = [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    for path in visible:
        if not path.is_dir():
            yield path
        elif not (path / SETTINGS).is_file():  # a run folder's pictures are results
            yield from _files_under(path)


def _from_mappings(rows: Iterable[Mapping[str, Any]]) -> list[Request]:
    requests = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or not isinstance(row.get("file"), str | Path):
            raise InputError(f"Job {number} needs a path: {{'file': 'cat.png', 'target': 'vase'}}.")
        file, true = row["file"], row.get("true", row.get("label"))
        requests.append(Request(f"job {number}", str(file), Path(file), row.get("target"), true))
    if not requests:
        raise InputError("The list of jobs is empty. Give at least one.")
    return requests
