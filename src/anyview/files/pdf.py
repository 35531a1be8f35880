"""Sheets as a PDF: pictures at true size and without loss, markers and text as vectors."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import PIL.Image

from anyview.errors import import_extra
from anyview.printing.markers import MARKER_SIDE, Mount, black_modules
from anyview.printing.sheets import CAPTION, MARGIN, Print, Sheets

_POINTS_PER_MM = 72 / 25.4
_FONT = "DejaVuSans"
_RULER = 50


def write_pdf(sheets: Sheets, title: str, path: Path) -> None:
    canvas = import_extra("reportlab.pdfgen.canvas", "print")
    from reportlab import rl_config
    from reportlab.pdfbase import pdfmetrics, ttfonts

    rl_config.useA85 = 0  # an ASCII layer over each picture, which takes seconds for a photo
    # The fonts that every PDF reader has stop at Western European letters.
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{_FONT}.ttf")
    pdfmetrics.registerFont(ttfonts.TTFont(_FONT, font))
    width, height = sheets.paper
    pdf = canvas.Canvas(str(path), (width * _POINTS_PER_MM, height * _POINTS_PER_MM))
    pdf.setTitle(title.encode(errors="backslashreplace").decode())
    pdf.setCreator("anyview")
    pdf.setViewerPreference("PrintScaling", "None")
    for number, page in enumerate(sheets.pages, 1):
        # Millimetres from the top left corner. y still runs upwards, so it is negative below.
        pdf.scale(_POINTS_PER_MM, _POINTS_PER_MM)
        pdf.translate(0, height)
        _header(pdf, title, f"Page {number} of {len(sheets.pages)}", width)
        for each, left, top in page:
            _mounted(pdf, each, left, top, sheets.size)
        pdf.showPage()
    pdf.save()


def _header(pdf: Any, title: str, page: str, width: float) -> None:
    room = width - 2 * MARGIN - _RULER - 5
    _text(pdf, title, MARGIN, MARGIN + 3.5, 3.8, room)
    advice = f"{page}. Print at actual size: the ruler is {_RULER} mm long."
    _text(pdf, advice, MARGIN, MARGIN + 8, 2.6, room)
    start, level = width - MARGIN - _RULER, -MARGIN - 6
    ticks = [(start + mm, level, start + mm, level + 2) for mm in range(0, _RULER + 1, 10)]
    pdf.setLineWidth(0.2)
    pdf.lines([(start, level, start + _RULER, level), *ticks])


def _mounted(pdf: Any, each: Print, left: float, top: float, size: float) -> None:
    from reportlab.lib.utils import ImageReader

    mount = Mount.around(each.pixels)
    x, y, width, height = (size * length for length in mount.picture)
    picture = ImageReader(PIL.Image.fromarray(each.pixels.permute(1, 2, 0).numpy()))
    pdf.drawImage(picture, left + x, -top - y - height, width, height)
    for corner, (x, y) in enumerate((size * mount.markers + (left, top)).tolist()):
        black = black_modules(each.number, corner)
        module = size * MARKER_SIDE / len(black)
        shape = pdf.beginPath()  # one path, or hairlines show between the squares
        for row, column in np.argwhere(black).tolist():
            shape.rect(x + column * module, -y - (row + 1) * module, module, module)
        pdf.drawPath(shape, stroke=0, fill=1, fillMode=1)
    baseline = top + size * mount.height + 0.7 * CAPTION
    _text(pdf, each.caption, left, baseline, 2.6, size * mount.width)


def _text(pdf: Any, text: str, left: float, baseline: float, size: float, room: float) -> None:
    pdf.setFont(_FONT, min(size, room / max(pdf.stringWidth(text, _FONT, 1), 1)))
    pdf.drawString(left, -baseline, text)
