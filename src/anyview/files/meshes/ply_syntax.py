"""The header and elements of a PLY file, text or binary, as arrays."""

import struct
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from anyview.files.meshes.arrays import parse_numbers, places_in_runs
from anyview.files.meshes.parts import check_faces, check_vertices
from anyview.files.meshes.sources import Source

_TYPES = {
    **dict.fromkeys(["char", "int8"], "b"),
    **dict.fromkeys(["uchar", "uint8"], "B"),
    **dict.fromkeys(["short", "int16"], "h"),
    **dict.fromkeys(["ushort", "uint16"], "H"),
    **dict.fromkeys(["int", "int32"], "i"),
    **dict.fromkeys(["uint", "uint32"], "I"),
    **dict.fromkeys(["float", "float32"], "f"),
    **dict.fromkeys(["double", "float64"], "d"),
    "int64": "q",
    "uint64": "Q",
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_HEADER = 2**20


class _Property(NamedTuple):
    name: str
    declared: str  # the type that the header gives
    stored: struct.Struct  # of one value in the body
    length: struct.Struct | None  # of a list's length


@dataclass
class Element:
    count: int
    properties: list[_Property] = field(default_factory=list)
    values: dict[str, np.ndarray] = field(default_factory=dict)  # lists are laid end to end
    sizes: dict[str, np.ndarray] = field(default_factory=dict)  # of each row's list


def parse_ply(source: Source) -> tuple[dict[str, Element], list[str]]:
    """The elements by name, and the texture files."""
    with source.open(source.mesh) as stream:
        elements, textures, is_text = _header(stream)
        for name, element in elements.items():
            (check_faces if name == "face" else check_vertices)(element.count)
        data = stream.read(source.size(source.mesh))
    # Once its numbers are parsed, a text body is a binary one in which every value is a double.
    body = parse_numbers(data).data.cast("B") if is_text and data.strip() else memoryview(data)
    del data
    offset = 0
    for element in elements.values():
        if element.count and element.properties:
            offset += _read_rows(element, body[offset:])
    return elements, textures


def _header(stream: IO[bytes]) -> tuple[dict[str, Element], list[str], bool]:
    if stream.readline(16).strip().lower() != b"ply":
        raise ValueError("it does not start with 'ply'")
    elements, textures = {}, []
    element, order = Element(0), "="

    def stored(kind: str) -> struct.Struct:
        return struct.Struct(order + ("d" if order == "=" else _TYPES[kind]))

    while (raw := stream.readline(_LONGEST_HEADER)) and stream.tell() < _LONGEST_HEADER:
        line = raw.decode("utf-8", "surrogateescape").strip()
        match line.split():
            case ["format", encoding, *_]:
                order = _BYTE_ORDERS[encoding]
            case ["comment", word, _, *_] if word.lower() == "texturefile":
                textures.append(line.split(maxsplit=2)[2].strip('"'))
            case ["element", name, count] if count.isdigit():
                element = elements[name] = Element(int(count))
            case ["property", "list", length, kind, name]:
                element.properties.append(
                    _Property(name, _TYPES[kind], stored(kind), stored(length))
                )
            case ["property", kind, name]:
                element.properties.append(_Property(name, _TYPES[kind], stored(kind), None))
            case ["element" | "property", *_]:
                raise ValueError(f"its header has the line '{line}'")
            case ["end_header"]:
                return elements, textures, order == "="
    raise ValueError("its header does not end")


def _read_rows(element: Element, body: memoryview) -> int:
    """Fills in the element, and returns how many bytes it takes."""
    least = sum((each.length or each.stored).size for each in element.properties)
    if element.count * least > len(body):
        raise ValueError(f"it is too short for the {element.count:,} rows that it declares")
    size = _read_equal_rows(element, body) or _read_ragged_rows(element, body)
    for each in element.properties:
        if each.declared not in "fd":
            element.values[each.name] = element.values[each.name].astype(each.declared, copy=False)
    return size


def _walk(element: Element, body: memoryview, rows: int) -> tuple[np.ndarray, int]:
    """The length of each list [rows, lists], and where the last row ends."""
    steps, gap = [], 0
    for each in element.properties:
        if each.length is None:
            gap += each.stored.size
        else:
            steps.append((gap, each.length.unpack_from, each.length.size, each.stored.size))
            gap = 0
    lengths, offset = [], 0
    for _ in range(rows):
        for skip, unpack, head, width in steps:
            length = int(unpack(body, offset + skip)[0])
            lengths.append(length)
            offset += skip + head + length * width
        offset += gap
    if offset > len(body) or min(lengths, default=0) < 0:
        raise ValueError("a list runs outside the file")
    return np.array(lengths, np.int64).reshape(rows, len(steps)), offset


def _read_equal_rows(element: Element, body: memoryview) -> int | None:
    """The usual case, in which every row is laid out like the first and nothing need be walked."""
    first_lengths, stride = _walk(element, body, 1)
    if stride * element.count > len(body):
        return None

    def column(kind: struct.Struct, offset: int, width: int) -> np.ndarray:
        return np.ndarray((element.count, width), kind.format, body, offset, (stride, kind.size))

    lengths, offset = iter(first_lengths[0].tolist()), 0
    for each in element.properties:
        width = 1
        if each.length is not None:
            width = next(lengths)
            if (column(each.length, offset, 1) != width).any():
                return None
            element.sizes[each.name] = np.full(element.count, width)
            offset += each.length.size
        values = column(each.stored, offset, width) if width else np.empty(0)
        element.values[each.name] = values.reshape(-1)
        offset += width * each.stored.size
    return stride * element.count


def _read_ragged_rows(element: Element, body: memoryview) -> int:
    all_lengths, size = _walk(element, body, element.count)
    lengths = iter(all_lengths.T)
    counts = [
        next(lengths) if each.length else np.ones(element.count, int) for each in element.properties
    ]
    heads = [each.length.size if each.length else 0 for each in element.properties]
    spans = [
        head + count * each.stored.size
        for each, head, count in zip(element.properties, heads, counts, strict=True)
    ]
    row_sizes = np.sum(spans, axis=0)
    offsets = row_sizes.cumsum() - row_sizes
    for each, head, count, span in zip(element.properties, heads, counts, spans, strict=True):
        width = each.stored.size
        at_every_byte = np.ndarray(len(body) - width + 1, each.stored.format, body, 0, 1)
        places = np.repeat(offsets + head, count) + width * places_in_runs(count)
        element.values[each.name] = at_every_byte[places]
        if each.length:
            element.sizes[each.name] = count
        offsets += span
    return size
