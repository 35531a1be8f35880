"""Laying pictures out on paper. Lengths are in millimetres, from a page's top left corner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from anyview.errors import InputError
from anyview.printing.markers import Mount

PAPERS = {
    "a4": (210.0, 297.0),
    "letter": (215.9, 279.4),
    "a3": (297.0, 420.0),
    "a2": (420.0, 594.0),
    "a1": (594.0, 841.0),
    "a0": (841.0, 1189.0),
}
MARGIN = 10.0
HEADER = 14.0
CAPTION = 7.0
_LEAST_GUTTER = 6.0


@dataclass(frozen=True)
class Print:
    number: int  # what its markers say
    pixels: Tensor  # uint8 [3, H, W]
    caption: str


@dataclass(frozen=True)
class Sheets:
    paper: tuple[float, float]
    size: float  # of each picture's longest side
    pages: list[list[tuple[Print, float, float]]]  # each with its mount's left and top


def lay_out(prints: Sequence[Print], size: float, paper: str) -> Sheets:
    """Neighbours in `prints` go side by side in twos where that fits, and otherwise one a page."""
    if paper.lower() not in PAPERS:
        raise InputError(f"--paper is {paper!r}: choose from {', '.join(PAPERS)}.")
    portrait = PAPERS[paper.lower()]
    mounts = [Mount.around(each.pixels) for each in prints]
    width, height = max(m.width for m in mounts), max(m.height for m in mounts)
    gutter = max(_LEAST_GUTTER, 0.08 * size)
    across, down = width * size + gutter, height * size + CAPTION + gutter / 2
    for together in (min(2, len(prints)), 1):
        for page in (portrait, portrait[::-1]):
            room = _room(page)
            columns = int((room[0] + gutter) / across) // together * together
            rows = int((room[1] + gutter / 2) / down)
            if not (columns and rows):
                continue
            columns = min(columns, len(prints))
            left = (page[0] - columns * across + gutter) / 2
            pages: list[list[tuple[Print, float, float]]] = []
            for index, each in enumerate(prints):
                row, column = divmod(index % (columns * rows), columns)
                if row == column == 0:
                    pages.append([])
                pages[-1].append((each, left + column * across, MARGIN + HEADER + row * down))
            return Sheets(page, size, pages)
    rooms = map(_room, (portrait, portrait[::-1]))
    largest = max(min(w / width, (h - CAPTION) / height) for w, h in rooms)
    raise InputError(
        f"--size {size:g}mm does not fit on {paper} with the markers. Give at most "
        f"{math.floor(largest - 0.01)}mm, or a larger --paper."
    )


def _room(page: tuple[float, float]) -> tuple[float, float]:
    return page[0] - 2 * MARGIN, page[1] - 2 * MARGIN - HEADER
