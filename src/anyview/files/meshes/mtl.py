"""Wavefront material libraries, as exporters really write them."""

import re
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from anyview.files.meshes.parts import UNPAINTED, Paint, linear_colours
from anyview.files.meshes.sources import Source

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_OPTION = re.compile(
    rf"-(?:(?P<numeric>[sot]|mm|bm|boost|texres)(?P<numbers>(?:\s+{_NUMBER}){{1,3}})"
    r"|(?P<named>blend[uv]|cc|clamp|imfchan|type|colorspace)\s+(?P<word>\S+))\s+",
    re.IGNORECASE,
)


@dataclass
class MtlMaterial:
    library: PurePath
    diffuse: str = ""  # what follows Kd
    diffuse_map: str = ""  # what follows map_Kd

    def plain(self) -> Paint:
        words = self.diffuse.partition("#")[0].split()
        if not words or words[0] in ("spectral", "xyz"):
            return UNPAINTED
        srgb = np.broadcast_to([float(word) for word in words[:3]], 3)
        red, green, blue = linear_colours(srgb).tolist()
        return Paint(factor=(red, green, blue))

    def textured(self, source: Source) -> tuple[Paint, np.ndarray, np.ndarray]:
        """The paint, and the scale and offset of its texture coordinates.

        Kd is left out. Beside a texture it is an exporter's default (Blender 0.8, Maya 0).
        """
        options, name = {}, self.diffuse_map
        while option := _OPTION.match(name):
            key = option["numeric"] or option["named"]
            options[key.lower()] = (option["numbers"] or option["word"]).lower().split()
            name = name[option.end() :]
        if not source.find(name, self.library):
            name = re.split(r"\s#", name)[0].strip().strip("\"'")
        picture = source.picture(name, self.library)
        paint = Paint(picture)
        if options.get("clamp") == ["on"]:
            paint = Paint(picture, wrap=("clamp", "clamp"))
        scale = np.array([*options.get("s", []), 1, 1][:2], float)
        offset = np.array([*options.get("o", []), 0, 0][:2], float)
        return paint, scale, offset


def read_libraries(source: Source, statements: list[str]) -> dict[str, MtlMaterial]:
    """The materials in every library that these `mtllib` statements name."""
    materials: dict[str, MtlMaterial] = {}
    for statement in dict.fromkeys(statements):
        for library in _libraries(source, statement):
            materials |= _parse(source.read(library), library)
    return materials


def _libraries(source: Source, statement: str) -> list[PurePath]:
    # A space may be part of one name, or separate two.
    if whole := source.find(statement, source.mesh):
        return [whole]
    names = re.split(r"(?i)(?<=\.mtl)[\"']?\s+", re.split(r"\s#", statement)[0].strip())
    return [source.require(name.strip("\"'"), source.mesh, "material library") for name in names]


def _parse(data: bytes, library: PurePath) -> dict[str, MtlMaterial]:
    materials = {}
    current = MtlMaterial(library)
    text = data.decode("utf-8-sig", "surrogateescape")
    for line in text.splitlines():
        keyword, rest, *_ = [*line.strip().split(maxsplit=1), "", ""]
        match keyword.lower():
            case "newmtl":
                current = materials[" ".join(rest.split())] = MtlMaterial(library)
            case "kd":
                current.diffuse = rest
            case "map_kd" if rest != ".":  # Blender's name for an image that has no file
                current.diffuse_map = rest
    return materials
