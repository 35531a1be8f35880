"""What --printer names: an ICC profile, or a calibration from `anyview calibrate`."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageCms

from anyview.colour import to_bytes
from anyview.errors import InputError
from anyview.files.runs import read_json
from anyview.gamut import Gamut, rgb_grid
from anyview.printing.chart import LEVELS

_PROFILE_LEVELS = 52  # every fifth 8-bit level
_MODES = {"CMYK": "CMYK", "RGB": "RGB", "GRAY": "L"}
_FIX = "Give the printer's ICC profile, or the .json file from anyview calibrate."


def read_printer(source: str | Path | Gamut) -> Gamut:
    if isinstance(source, Gamut):
        return source
    path = Path(source)
    if not path.is_file():
        raise InputError(f"--printer {path} is not a file. {_FIX}")
    if path.suffix.lower() == ".json":
        try:
            content = read_json(path)
        except InputError as error:
            raise InputError(f"--printer {path} cannot be read as a calibration. {_FIX}") from error
        return from_calibration(content, path.name)
    try:
        return _from_profile(path.read_bytes(), path.name)
    except (OSError, KeyError, ImageCms.PyCMSError) as error:
        raise InputError(
            f"--printer {path} is not a CMYK, RGB or grey profile that can be printed to. {_FIX}"
        ) from error


def describe_printer(gamut: Gamut) -> dict[str, Any]:
    """With a calibration's colours, so that a run can be printed without the calibration's file."""
    if gamut.managed:
        return {"name": gamut.name}
    colours = gamut.printed.flatten(1).T.tolist()
    return {"name": gamut.name, "colours": [bytes(colour).hex() for colour in colours]}


def from_calibration(content: Mapping[str, Any], name: str) -> Gamut:
    try:
        colours = torch.tensor([list(bytes.fromhex(colour)) for colour in content["colours"]])
        printed = colours.T.reshape(3, LEVELS, LEVELS, LEVELS)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"--printer {name} is not a calibration. {_FIX}") from error
    return Gamut(name, printed.byte(), managed=False)


def _from_profile(profile_bytes: bytes, name: str) -> Gamut:
    """Colours are sent to the device and read back, so the profile's ink limits hold."""
    profile = ImageCms.ImageCmsProfile(io.BytesIO(profile_bytes))
    srgb, mode = ImageCms.createProfile("sRGB"), _MODES[profile.profile.xcolor_space.strip()]
    grid = to_bytes(rgb_grid(_PROFILE_LEVELS))
    image = Image.fromarray(grid.flatten(2).permute(1, 2, 0).numpy())
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
    image = ImageCms.buildTransform(srgb, profile, "RGB", mode, intent).apply(image)
    image = ImageCms.buildTransform(profile, srgb, mode, "RGB", intent).apply(image)
    printed = torch.from_numpy(np.array(image)).permute(2, 0, 1).reshape(grid.shape)
    return Gamut(name, printed.contiguous(), managed=True)
