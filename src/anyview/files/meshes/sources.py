"""Find the files that a mesh refers to, in a folder or a zip, and nowhere further afield."""

import posixpath
import re
import unicodedata
import zipfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath
from typing import IO
from urllib.parse import unquote

from anyview.errors import InputError
from anyview.files.meshes.parts import Picture, check_bytes

_TEXTURE_FOLDERS = ("textures", "texture", "tex", "maps", "images", "materials")
_ASSET = re.compile(r"\.(mtl|bin|png|jpe?g|webp|avif|tiff?|tga|bmp|gif|dds|heic)$", re.IGNORECASE)
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[a-z]:|file:", re.IGNORECASE)
_MOST_PATH_STEPS = 32
# Real meshes deflate to a tenth or so. Padding deflates to a thousandth.
_MOST_INFLATION = 200
_SMALL_ENOUGH_TO_INFLATE = 2**27


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents decomposed


class Source(ABC):
    """A mesh file and its surroundings."""

    def __init__(self, mesh: PurePath) -> None:
        self.mesh = mesh
        self._contents: dict[PurePath, bytes] = {}
        self._listings: dict[PurePath, dict[str, list[str]]] = {}
        self._bytes_read = 0

    @abstractmethod
    def size(self, path: PurePath) -> int: ...

    @abstractmethod
    def _open(self, path: PurePath) -> IO[bytes]: ...

    @abstractmethod
    def _names_in(self, folder: PurePath) -> Iterable[str]: ...

    @abstractmethod
    def _may_read(self, path: PurePath) -> bool: ...

    def open(self, path: PurePath) -> IO[bytes]:
        check_bytes(self.size(path))
        return self._open(path)

    def read(self, path: PurePath) -> bytes:
        if path not in self._contents:
            self._bytes_read += self.size(path)
            check_bytes(self._bytes_read)
            with self.open(path) as stream:
                self._contents[path] = stream.read(self.size(path))
        return self._contents[path]

    def picture(self, reference: str, beside: PurePath) -> Picture:
        path = self.require(reference, beside, "texture")
        return Picture(path.name, self.read(path))

    def require(self, reference: str, beside: PurePath, kind: str) -> PurePath:
        if path := self.find(reference, beside):
            return path
        if _URL.match(reference):
            raise InputError(
                f"its {kind} '{reference}' is a URL, and those are never opened. "
                "Download it, put it beside the mesh and refer to it by name."
            )
        raise InputError(
            f"cannot find its {kind} '{reference}'. Put that file beside the mesh. "
            "Only the mesh's folder and sibling folders such as ../textures are read."
        )

    def find(self, reference: str, beside: PurePath) -> PurePath | None:
        """What `reference`, written in the file `beside`, most plausibly means."""
        if _URL.match(reference):
            return None
        for spelling in dict.fromkeys([reference, unquote(reference)]):
            for folder, steps in self._routes(spelling.replace("\\", "/"), beside):
                path = self._follow(folder, steps)
                if path is not None and self._may_read(path):
                    return path
        return None

    def _routes(self, reference: str, beside: PurePath) -> Iterator[tuple[PurePath, list[str]]]:
        steps = posixpath.normpath(reference).split("/")[-_MOST_PATH_STEPS:]
        folders = dict.fromkeys([beside.parent, self.mesh.parent])
        if not _ABSOLUTE.match(reference):
            yield from ((folder, steps) for folder in folders)
        # The path is from the author's machine, so only its end still means anything.
        steps = [step for step in steps if step not in ("", "..")]
        for folder in folders:
            yield from ((folder, steps[start:]) for start in range(len(steps)))
        for folder in (self.mesh.parent, self.mesh.parent.parent):
            yield from ((folder, [usual, *steps[-1:]]) for usual in _TEXTURE_FOLDERS)

    def _follow(self, path: PurePath, steps: list[str]) -> PurePath | None:
        for step in steps:
            if step == "..":
                path = path.parent
                continue
            matches = self._listing(path).get(_fold(step))
            if not matches:
                return None
            path /= step if step in matches else matches[0]
        return path

    def _listing(self, folder: PurePath) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for name in sorted(self._names_in(folder)):
                self._listings[folder][_fold(name)].append(name)
        return self._listings[folder]


class Folder(Source):
    def __init__(self, mesh: Path) -> None:
        super().__init__(mesh.resolve())

    def size(self, path: PurePath) -> int:
        return Path(path).stat().st_size

    def _open(self, path: PurePath) -> IO[bytes]:
        return Path(path).open("rb")

    def _names_in(self, folder: PurePath) -> Iterable[str]:
        try:
            if Path(folder).resolve().is_relative_to(self.mesh.parent.parent):
                return [entry.name for entry in Path(folder).iterdir()]
        except OSError, RuntimeError:  # not a folder, not ours to list, or a loop of links
            pass
        return []

    def _may_read(self, path: PurePath) -> bool:
        if not Path(path).is_file():
            return False
        real, home = Path(path).resolve(), self.mesh.parent
        if real.is_relative_to(home) and home != home.parent:
            steps = real.relative_to(home).parts
        elif real.is_relative_to(home.parent) and _ASSET.search(real.name):
            steps = real.relative_to(home.parent).parts
            # Seen from a top-level folder, the whole disk is a sibling.
            at_top = home.parent == home.parent.parent
            if at_top and len(steps) > 1 and _fold(steps[0]) not in _TEXTURE_FOLDERS:
                return False
        else:
            return False
        return not any(step.startswith(".") for step in steps[:-1])


class Archive(Source):
    """A zip, read in place: nothing is unpacked to disk."""

    def __init__(self, packed: zipfile.ZipFile, mesh_suffixes: list[str]) -> None:
        check_bytes(sum(member.file_size for member in packed.infolist()))
        self._packed = packed
        self._members: dict[PurePath, zipfile.ZipInfo] = {}
        self._children: dict[PurePath, set[str]] = defaultdict(set)
        for member in packed.infolist():
            path = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
            litter = "__MACOSX" in path.parts or path.name.startswith("._")
            if litter or member.is_dir() or len(path.parts) > _MOST_PATH_STEPS:
                continue
            self._members[path] = member
            for entry in (path, *path.parents[:-1]):
                self._children[entry.parent].add(entry.name)
        super().__init__(self._only_mesh(mesh_suffixes))

    def _only_mesh(self, suffixes: list[str]) -> PurePath:
        meshes = [
            path for kind in suffixes for path in self._members if path.suffix.lower() == kind
        ]
        if not meshes:
            raise InputError("holds no OBJ, glTF, GLB, PLY or STL file. Zip one with its textures.")
        one_model = len({path.stem for path in meshes}) == 1
        if not one_model or len({path.suffix.lower() for path in meshes}) < len(meshes):
            names = ", ".join(map(str, meshes[:5]))
            raise InputError(f"holds {len(meshes)} meshes ({names}). Unzip it and choose one.")
        return meshes[0]

    def size(self, path: PurePath) -> int:
        return self._members[path].file_size

    def _open(self, path: PurePath) -> IO[bytes]:
        member = self._members[path]
        encrypted = member.flag_bits & 1
        # zipfile cannot bound the memory that its other methods take.
        if encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"'{path}' is encrypted or not packed with Deflate. Unzip it first.")
        if member.file_size > max(_SMALL_ENOUGH_TO_INFLATE, _MOST_INFLATION * member.compress_size):
            raise InputError(
                f"'{path}' unpacks to over {_MOST_INFLATION} times its size, which is the limit "
                "for a large file. If you trust it, unzip it first."
            )
        return self._packed.open(member)

    def _names_in(self, folder: PurePath) -> Iterable[str]:
        return self._children.get(folder, ())

    def _may_read(self, path: PurePath) -> bool:
        return path in self._members

    def _routes(self, reference: str, beside: PurePath) -> Iterator[tuple[PurePath, list[str]]]:
        yield from super()._routes(reference, beside)
        name = _fold(posixpath.basename(reference))
        namesakes = [path for path in self._members if _fold(path.name) == name]
        if len(namesakes) == 1:
            yield namesakes[0].parent, [namesakes[0].name]
