"""The text of an OBJ file as arrays. Lines are parsed a block at a time, never one by one."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anyview import limits
from anyview.files.meshes.arrays import parse_numbers, starts_of
from anyview.files.meshes.parts import check_faces, check_vertices
from anyview.files.meshes.sources import Source

NO_UV = np.iinfo(np.int64).min
_BLOCK_BYTES = 2**21
_LONGEST_LINE = 2**24
_PLAIN_SPACING = bytes.maketrans(b"\r\t\0", b"\n  ")


@dataclass(frozen=True)
class Statements:
    vertices: np.ndarray  # [V, 3]
    colours: np.ndarray | None  # [V, 3] sRGB in [0, 1]; NaN where a vertex has none
    uvs: np.ndarray  # [T, 2]
    sizes: np.ndarray  # [P] corners in each polygon
    corner_vertices: np.ndarray  # [C] from 0
    corner_uvs: np.ndarray  # [C] from 0, or NO_UV
    materials: np.ndarray  # [P] indices into `material_names`
    material_names: list[str]  # the first is "", for faces before any `usemtl`
    libraries: list[str]


class _Block:
    """Whole lines with plain spacing and no indentation."""

    def __init__(self, text: bytes) -> None:
        text = text.replace(b"\\\r\n", b" ").replace(b"\\\n", b" ").translate(_PLAIN_SPACING)
        self._text = re.sub(rb"\n +", b"\n", text.lstrip(b" ")) + b"\n"
        self._bytes = np.frombuffer(self._text, np.uint8)
        self._lengths = np.diff(np.flatnonzero(self._bytes == ord("\n")), prepend=-1)
        self._starts = starts_of(self._lengths)

    def lines(self, keyword: bytes) -> np.ndarray:
        """The numbers of the lines that start with this word."""
        lines = np.flatnonzero(self._bytes[self._starts] == keyword[0])
        for place, letter in enumerate(keyword[1:], start=1):
            lines = lines[self._bytes[self._starts[lines] + place] == letter]
        return lines[self._bytes[self._starts[lines] + len(keyword)] <= ord(" ")]

    def argument(self, line: int) -> str:
        start = self._starts[line]
        rest = self._text[start : start + self._lengths[line]].partition(b" ")[2]
        return rest.strip().decode("utf-8", "surrogateescape")

    def numbers_on(self, lines: np.ndarray, keyword: bytes) -> bytes:
        """These lines without their keyword or comments."""
        wanted = np.zeros(len(self._starts), bool)
        wanted[lines] = True
        keep = np.repeat(wanted, self._lengths)
        for place in range(len(keyword)):
            keep[self._starts[lines] + place] = False
        return re.sub(rb"#[^\n]*", b"", self._bytes[keep].tobytes())


def parse_obj(source: Source) -> Statements:
    # A triangle takes two bytes or more, so only a large file can pass the limits.
    if source.size(source.mesh) > 2 * limits.MAX_FACES:
        _check_size(source)
    found = defaultdict(list)
    names = {"": 0}
    libraries: list[str] = []
    vertex_count = uv_count = material = 0
    for block in _blocks(source):
        vertex_lines, uv_lines, face_lines = map(block.lines, (b"v", b"vt", b"f"))
        vertices, colours = _vertices(block.numbers_on(vertex_lines, b"v"))
        found["vertices"].append(vertices)
        found["colours"].append(colours)
        found["uvs"].append(_columns(*_rows(block.numbers_on(uv_lines, b"vt")), 0, 2))

        sizes, vertex_numbers, uv_numbers = _corners(block.numbers_on(face_lines, b"f"))
        vertices_so_far = np.repeat(vertex_count + vertex_lines.searchsorted(face_lines), sizes)
        uvs_so_far = np.repeat(uv_count + uv_lines.searchsorted(face_lines), sizes)
        found["sizes"].append(sizes)
        found["corner_vertices"].append(_from_zero(vertex_numbers, vertices_so_far))
        uv_indices = _from_zero(uv_numbers, uvs_so_far)
        found["corner_uvs"].append(np.where(uv_numbers == 0, NO_UV, uv_indices))
        vertex_count += len(vertex_lines)
        uv_count += len(uv_lines)

        switches = block.lines(b"usemtl")
        in_force = [material]
        for line in switches:
            material = names.setdefault(" ".join(block.argument(line).split()), len(names))
            in_force.append(material)
        found["materials"].append(np.array(in_force)[switches.searchsorted(face_lines)])
        libraries += filter(None, map(block.argument, block.lines(b"mtllib")))

    arrays = {key: np.concatenate(found.pop(key)) for key in list(found)}
    colours = arrays.pop("colours")
    if (colours > 1.5).any():  # on a scale to 255, not just rounded past 1
        colours /= 255
    return Statements(
        **arrays,
        colours=None if np.isnan(colours).all() else colours,
        material_names=list(names),
        libraries=libraries,
    )


def _blocks(source: Source) -> Iterator[_Block]:
    with source.open(source.mesh) as stream:
        pending = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while more := stream.read(_BLOCK_BYTES):
            pending += more
            end = _end_of_whole_lines(pending)
            yield _Block(pending[:end])
            pending = pending[end:]
            if len(pending) > _LONGEST_LINE:
                raise ValueError(f"a line is longer than {_LONGEST_LINE >> 20} MiB")
        yield _Block(pending)


def _end_of_whole_lines(text: bytes) -> int:
    newline = b"\n" if b"\n" in text else b"\r"
    end = text.rfind(newline) + 1
    while text.endswith((b"\\\n", b"\\\r\n", b"\\\r"), 0, end):  # continued on the next line
        end = text.rfind(newline, 0, end - 1) + 1
    return end


def _check_size(source: Source) -> None:
    triangles = vertices = uvs = 0
    for block in _blocks(source):
        vertices += len(block.lines(b"v"))
        uvs += len(block.lines(b"vt"))
        if len(lines := block.lines(b"f")):
            text = block.numbers_on(lines, b"f")
            triangles += len(_word_starts(text)) - 2 * len(lines)
        check_faces(triangles)
        check_vertices(max(vertices, uvs))


def _word_starts(text: bytes) -> np.ndarray:
    """Every line of `text` starts with a space, where its keyword was."""
    is_space = np.frombuffer(text, np.uint8) <= ord(" ")
    return np.flatnonzero(is_space[:-1] > is_space[1:]) + 1


def _count_by_line(text: bytes, positions: np.ndarray) -> np.ndarray:
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    return np.diff(positions.searchsorted(ends), prepend=0)


def _rows(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers, and how many are on each line."""
    numbers, sizes = parse_numbers(text), _count_by_line(text, _word_starts(text))
    if len(numbers) != sizes.sum():
        raise ValueError("a coordinate is not a number")
    return numbers, sizes


def _columns(numbers: np.ndarray, sizes: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Zero where a line is too short."""
    places = np.arange(start, stop)
    indices = np.where(places < sizes[:, None], starts_of(sizes)[:, None] + places, -1)
    return np.append(numbers, 0)[indices]


def _vertices(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    numbers, sizes = _rows(text)
    if (sizes < 3).any():
        raise ValueError("a vertex has fewer than three coordinates")
    colours = _columns(numbers, sizes, 3, 6).astype(np.float32)
    colours[sizes < 6] = np.nan
    return _columns(numbers, sizes, 0, 3), colours


def _corners(text: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each polygon's size, and each corner's vertex and UV numbers as written (0 for no UV)."""
    text = text.replace(b"//", b"/0/")
    spaced = text.replace(b"/", b" ")
    numbers, positions = parse_numbers(spaced, np.int64), _word_starts(spaced)
    if len(numbers) != len(positions):
        raise ValueError("a face's index is not a whole number")
    follows_slash = np.frombuffer(text, np.uint8)[positions - 1] == ord("/")
    leads = np.flatnonzero(~follows_slash)
    uv_numbers = np.append(numbers * follows_slash, 0)[leads + 1]
    return _count_by_line(text, positions[leads]), numbers[leads], uv_numbers


def _from_zero(numbers: np.ndarray, count_so_far: np.ndarray) -> np.ndarray:
    return np.where(numbers < 0, count_so_far + numbers, numbers - 1)
