"""STL, binary or text. Corners at the same position become one vertex."""

import re
import struct
from typing import IO

import numpy as np

from anyview.files.meshes.arrays import distinct, parse_numbers
from anyview.files.meshes.parts import UNPAINTED, Paint, Part, check_faces, linear_colours
from anyview.files.meshes.sources import Source

_HEADER = struct.Struct("<80sI")
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])
_BLOCK_BYTES = 2**22


def read_stl(source: Source) -> list[Part]:
    colours = None
    with source.open(source.mesh) as stream:
        start = stream.read(_HEADER.size)
        # Binary files may begin with "solid" too, but their count has a byte that text lacks.
        if b"solid" in start.lower() and min(start[-4:]) >= ord("\t"):
            stream.seek(0)
            corners = _text_corners(stream)
        else:
            title, count = _HEADER.unpack(start)
            if _HEADER.size + count * _FACET.itemsize > source.size(source.mesh):
                raise ValueError(f"it is too short for the {count:,} triangles that it declares")
            check_faces(count)
            facets = np.frombuffer(stream.read(count * _FACET.itemsize), _FACET, count)
            corners = facets["corners"].reshape(-1, 3)
            colours = _facet_colours(title, facets["colour"])
    firsts, places = distinct(*corners.T)
    paint = UNPAINTED if colours is None else Paint()
    return [Part(corners[firsts], places.reshape(-1, 3), [paint], colours=colours)]


def _text_corners(stream: IO[bytes]) -> np.ndarray:
    blocks, count, ending = [], 0, b""
    while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
        text = re.sub(rb"solid[^\r\n]*", b"solid", block.lower())  # a name may hold any word
        rows = re.findall(rb"vertex\s+(\S+\s+\S+\s+\S+)", text)
        count += len(rows)
        check_faces(count // 3)
        blocks.append(parse_numbers(b" ".join(rows)))
        ending = text[-100:].rstrip() or ending
    if b"endsolid" not in ending and not ending.endswith(b"endfacet"):
        raise ValueError("it is cut short")
    return np.concatenate(blocks).reshape(count, 3)


def _facet_colours(title: bytes, packed: np.ndarray) -> np.ndarray | None:
    """Five bits a channel, in Materialise's layout if the title says so and else in VisCAM's."""
    channels = (packed[:, None] >> np.array([0, 5, 10], np.uint16) & 31) / np.float32(31)
    flagged = packed[:, None] >= 2**15
    if default := re.search(rb"COLOR=(...)", title, re.DOTALL):
        if not packed.any():  # the exporter never filled the field in
            flagged = ~flagged
        colours = np.where(
            flagged, linear_colours(np.array(list(default[1])) / 255), linear_colours(channels)
        )
    elif flagged.any():
        colours = np.where(flagged, linear_colours(channels[:, ::-1].copy()), UNPAINTED.factor)
    else:
        return None
    return np.broadcast_to(colours[:, None], (len(packed), 3, 3))
