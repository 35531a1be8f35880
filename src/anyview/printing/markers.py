"""The four markers around a printed picture: where they go, and finding the picture by them.

Everything is in proportion to the picture, so a photograph can be read without knowing at what
size the sheet was printed.
"""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anyview.errors import import_extra

PICTURES = 580  # AprilTag's 36h10 family has four times as many markers
CHART = PICTURES - 1
MOST_PAIRS = CHART // 2

# In units of the picture's longest side.
MARKER_SIDE = 0.16
_GAP = 0.04
_LEAST_WIDTH = 0.5

_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)  # clockwise from the top left
_MODULES = 8
_SEARCH_SIDE = 2400
_LEAST_MARKERS = 3
_MOST_MISFIT = 0.015  # of the longest side
_LIKENESS_SIDE = 12
_LEAST_LIKENESS = 0.6
_FEATURELESS = 4  # grey levels of spread


class UnusableError(Exception):
    """Why a picture cannot be taken from a photograph."""


@dataclass(frozen=True)
class Mount:
    """A picture with its markers. x runs right and y down from the mount's top left corner."""

    width: float
    height: float
    picture: tuple[float, float, float, float]  # left, top, width, height

    @classmethod
    def around(cls, pixels: Tensor) -> Mount:
        height, width = (side / max(pixels.shape[1:]) for side in pixels.shape[1:])
        outer, band = max(width, _LEAST_WIDTH), MARKER_SIDE + _GAP
        return cls(outer, height + 2 * band, ((outer - width) / 2, band, width, height))

    @property
    def markers(self) -> np.ndarray:
        """[4, 2]: each marker's top left corner."""
        return _SQUARE * (self.width - MARKER_SIDE, self.height - MARKER_SIDE)


def black_modules(picture: int, corner: int) -> np.ndarray:
    return _dictionary().generateImageMarker(4 * picture + corner, _MODULES) == 0


def find_markers(photo: np.ndarray) -> dict[int, list[tuple[int, np.ndarray]]]:
    """By picture number: which corner each marker marks, and its own corners in the photograph."""
    cv2 = _opencv()
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    if max(grey.shape) > _SEARCH_SIDE:
        sides = [max(1, side * _SEARCH_SIDE // max(grey.shape)) for side in grey.shape[::-1]]
        grey = cv2.resize(grey, sides, interpolation=cv2.INTER_AREA)
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    parameters.minMarkerPerimeterRate = 0.02
    # Reading only the middle of each square keeps small, blurred markers legible.
    parameters.perspectiveRemovePixelPerCell = 8
    parameters.perspectiveRemoveIgnoredMarginPerCell = 0.25
    parameters.adaptiveThreshWinSizeMax, parameters.adaptiveThreshWinSizeStep = 53, 16
    parameters.adaptiveThreshWinSizeMin = 5
    outlines, numbers, _ = cv2.aruco.ArucoDetector(_dictionary(), parameters).detectMarkers(grey)
    stretch = np.divide(photo.shape[1::-1], grey.shape[::-1])
    found = defaultdict(list)
    for outline, number in zip(outlines, () if numbers is None else numbers.ravel(), strict=True):
        picture, corner = divmod(int(number), 4)
        found[picture].append((corner, (outline.reshape(4, 2) + 0.5) * stretch - 0.5))
    return dict(found)


def cut_out(photo: np.ndarray, markers: list[tuple[int, np.ndarray]], printed: Tensor) -> Tensor:
    """The photograph's copy of `printed`, upright, and no larger than that: uint8 [3, h, w]."""
    cv2, mount = _opencv(), Mount.around(printed)
    left, top, width, height = mount.picture
    outline = cv2.perspectiveTransform(
        (_SQUARE * (width, height) + (left, top))[None], _homography(mount, markers)
    )[0]
    if (outline < -0.5).any() or (outline > np.subtract(photo.shape[1::-1], 0.5)).any():
        raise UnusableError("part of it is outside the photograph")
    # Warping only samples, so warp at the photograph's resolution and then average.
    own = np.array(printed.shape[:0:-1])
    edges = np.linalg.norm(outline - np.roll(outline, -1, 0), axis=1)
    detail = (edges / np.tile(own, 2)).max()
    fine = np.ceil(own * (detail if detail < 1 else math.ceil(detail))).astype(int)
    to_photo = cv2.getPerspectiveTransform(np.float32(_SQUARE * fine - 0.5), np.float32(outline))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    crop = cv2.warpPerspective(photo, to_photo, fine, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    crop = cv2.resize(crop, np.minimum(own, fine), interpolation=cv2.INTER_AREA)
    pixels = torch.from_numpy(crop).permute(2, 0, 1).contiguous()
    if not _alike(pixels, printed):
        raise UnusableError("it is covered, lost in glare, or from another run")
    return pixels


def _homography(mount: Mount, markers: list[tuple[int, np.ndarray]]) -> np.ndarray:
    cv2, corners = _opencv(), [corner for corner, _ in markers]
    if len(set(corners)) < len(corners):
        raise UnusableError("two copies of it are in view")
    if len(corners) < _LEAST_MARKERS:
        raise UnusableError(f"only {len(corners)} of its 4 markers can be read")
    drawn = (mount.markers[corners, None] + MARKER_SIDE * _SQUARE).reshape(-1, 2)
    seen = np.concatenate([outline for _, outline in markers])
    to_paper, _ = cv2.findHomography(seen, drawn)
    if to_paper is not None:
        misfit = cv2.perspectiveTransform(seen[None], to_paper)[0] - drawn
        if np.sqrt(np.square(misfit).sum(1).mean()) <= _MOST_MISFIT:
            return np.linalg.inv(to_paper)
    raise UnusableError("its markers are out of place: the paper is bent, or from another run")


def _alike(crop: Tensor, printed: Tensor) -> bool:
    """Whether the two share their broad shapes, whatever the light has done to each channel."""
    cv2 = _opencv()
    seen, wanted = (
        np.array(
            [
                cv2.resize(plane, (_LIKENESS_SIDE,) * 2, interpolation=cv2.INTER_AREA).ravel()
                for plane in pixels.numpy()
            ],
            float,
        )
        for pixels in (crop, printed)
    )
    seen, wanted = seen - seen.mean(1, keepdims=True), wanted - wanted.mean(1, keepdims=True)
    likeness = (seen * wanted).mean() / max(seen.std() * wanted.std(), 1e-9)
    return bool(wanted.std() < _FEATURELESS or likeness >= _LEAST_LIKENESS)


def _opencv() -> Any:
    return import_extra("cv2", "print")


@functools.cache
def _dictionary() -> Any:
    aruco = _opencv().aruco
    return aruco.getPredefinedDictionary(aruco.DICT_APRILTAG_36h10)
