"""Every scored picture, small, with what the model saw in it."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from anyview.printing.scores import WHOLE, Sighting

_COLUMNS = 8
_GAP, _BAND, _CAPTION = 10, 20, 34
_TONES = {"adversarial": "#c2410c", "true": "#1d63c4", "other": "#62656e"}


def contact_sheet(sightings: Sequence[Sighting], thumbnails: Sequence[Tensor], model: int) -> bytes:
    """A JPEG file. `thumbnails` are uint8 [3, side, side], for the first of `sightings`."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    side = thumbnails[0].shape[1]
    across, down = side + _GAP, side + _BAND + _CAPTION + _GAP
    rows = math.ceil(len(thumbnails) / _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, rows * down + _GAP), "white")
    draw = ImageDraw.Draw(sheet)

    def write(text: str, left: int, top: int, room: float, colour: str) -> None:
        text = " ".join(text.split())
        while font.getlength(text) > room:  # file names differ at their ends, so keep both
            half = len(text) // 2
            text = f"{text[: half - 1].rstrip('…')}…{text[half + 1 :].lstrip('…')}"
        draw.text((left, top), text, colour, font)

    for index, (sighting, pixels) in enumerate(zip(sightings, thumbnails, strict=False)):
        row, column = divmod(index, _COLUMNS)
        left, top, seen = _GAP + column * across, _GAP + row * down, sighting.verdicts[model]
        sheet.paste(Image.fromarray(pixels.permute(1, 2, 0).numpy()), (left, top))
        top += side
        draw.rectangle((left, top, left + side - 1, top + _BAND), _TONES[seen.outcome])
        write(seen.name, left + 4, top + 3, side - 44, "white")
        draw.text((left + side - 4, top + 3), f"{seen.probability:.0%}", "white", font, "ra")
        write(sighting.photo, left, top + _BAND + 3, side, "#1c1d21")
        if sighting.side != WHOLE:
            what = sighting.attack if sighting.side == "adversarial" else ""
            write(what or f"{sighting.side} print", left, top + _BAND + 18, side, _TONES["other"])
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
