"""Measure a printer that has no ICC profile: print a chart, and photograph it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from anyview.colour import srgb_to_lab, to_bytes
from anyview.errors import InputError
from anyview.files.pdf import write_pdf
from anyview.files.printers import describe_printer, read_printer
from anyview.files.runs import RunFolder
from anyview.files.shots import Shots
from anyview.gamut import Gamut, rgb_grid
from anyview.printing.chart import LEVELS, chart, read_chart
from anyview.printing.markers import CHART, UnusableError
from anyview.printing.sheets import Print, lay_out

_CHART_SIZE = 165  # mm: fits A4 and Letter
_VIDEO_FRAMES = 10


@dataclass(frozen=True, repr=False)
class Calibration:
    file: Path
    printer: Gamut  # either this or the file serves as `printer=`
    photographs: int
    shift: float  # the mean CIE76 difference between the colours sent and those printed
    disagreement: float | None  # the same, between each photograph and the fit
    unusable: dict[str, str]

    def __repr__(self) -> str:
        lines = [f"The printer moves the chart's colours by delta_e {self.shift:.1f} on average."]
        if self.disagreement is not None:
            count = self.photographs
            lines.append(f"The {count} photographs differ from the fit by {self.disagreement:.1f}.")
        lines += [f"Not used: {name}: {reason}." for name, reason in self.unusable.items()]
        return "\n".join([*lines, f"Wrote {self.file}. Give it as --printer."])


def colour_chart(out: str | Path = "chart.pdf", *, paper: str = "a4") -> Path:
    """Write the chart that `calibrate` reads."""
    path = _file(out, ".pdf")
    advice = "Photograph it in even light, without glare, with all four markers in view."
    sheets = lay_out([Print(CHART, chart(), advice)], _CHART_SIZE, paper)
    with RunFolder(path.parent).staging() as scratch:
        write_pdf(sheets, "anyview colour chart", scratch / path.name)
    return path


def calibrate(source: str | Path, out: str | Path = "printer.json") -> Calibration:
    """Fit a printer's colours to a photograph of the printed chart, or a folder of them."""
    path, readings, unusable = _file(out, ".json"), [], {}
    if path.exists():
        try:
            read_printer(path)
        except InputError:
            raise InputError(
                f"{path} is not a calibration, and would be overwritten. Choose another --out."
            ) from None
    for shot in Shots(source, _VIDEO_FRAMES):
        try:
            if shot.pixels is None:
                raise UnusableError(shot.fault)
            readings.append(read_chart(shot.pixels))
        except UnusableError as error:
            unusable[shot.name] = str(error)
    if not readings:
        raise InputError(
            f"{source} has no usable photograph of the chart. Print the PDF from anyview chart, "
            "and photograph it whole."
            + "".join(f"\n  {name}: {reason}." for name, reason in unusable.items())
        )
    each = torch.stack(readings)
    fit = each.quantile(0.5, dim=0)  # glare spoils other patches in each photograph
    printer = Gamut(path.name, to_bytes(fit), managed=False)
    RunFolder(path.parent).write_json(path.name, describe_printer(printer))
    disagreement = _difference(each, fit) if len(each) > 1 else None
    shift = _difference(rgb_grid(LEVELS), fit)
    return Calibration(path, printer, len(each), shift, disagreement, unusable)


def _difference(grids: Tensor, grid: Tensor) -> float:
    labs, lab = (srgb_to_lab(colours.flatten(-2)) for colours in (grids, grid))
    return (labs - lab).norm(dim=-3).mean().item()


def _file(out: str | Path, suffix: str) -> Path:
    if Path(out).suffix.lower() != suffix:
        raise InputError(f"--out is {out}: give a file name that ends in {suffix}.")
    return Path(out)
