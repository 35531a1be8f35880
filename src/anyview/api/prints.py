"""Turn a run into files for a printer."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from anyview.api.printable import AttackRun, Printable, SingleRun, open_run
from anyview.api.settings import count
from anyview.errors import InputError, import_extra
from anyview.files.meshes.for_printing import write_3mf, write_zipped_obj
from anyview.files.pdf import write_pdf
from anyview.files.printers import from_calibration
from anyview.files.runs import RunFolder
from anyview.printing.grain import object_grain, picture_grain
from anyview.printing.lengths import millimetres
from anyview.printing.markers import MOST_PAIRS
from anyview.printing.sheets import Print, lay_out
from anyview.printing.weld import soundness, to_size, weld

OBJECT_RESOLUTION, PAPER_RESOLUTION = 0.2, 0.1  # mm
_ATTACK_IMAGES = 6
_GRAIN_PAIRS = 8
_SIZES = 1, 10_000  # mm


@dataclass(frozen=True, repr=False)
class Printout:
    files: list[Path]
    description: str
    warnings: list[str]
    grain: float | None = None  # mm: how wide the pattern's finer features are on the print
    watertight: bool | None = None  # for objects

    def __repr__(self) -> str:
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self.description, *warnings, *(f"Wrote {file}" for file in self.files)])


def print_run(
    run: Any,
    size: str | float = "70mm",
    *,
    out: str | Path | None = None,
    resolution: str | float | None = None,
    paper: str = "a4",
    limit: int | None = None,
) -> Printout:
    """A 3MF and a zipped OBJ for an object, and a PDF for the rest. See docs/printing.md.

    `run` is a folder or a result. `size` is the longest side, and `resolution` the finest detail
    that the printer holds; bare numbers are millimetres. Files go in `out`, or the run's folder.
    """
    longest = millimetres(size, "--size")
    if not _SIZES[0] <= longest <= _SIZES[1]:
        raise InputError(f"--size is {size!r}: give a length from 1mm to 10m, such as 70mm.")
    finest = None if resolution is None else millimetres(resolution, "--resolution")
    images = _ATTACK_IMAGES if limit is None else count(limit, "--limit")
    opened = open_run(run)
    saved_in = opened.folder if opened.is_saved else None
    if (destination := out or saved_in) is None:
        raise InputError("This result has not been saved. Give out=, a folder for the print.")
    folder = RunFolder(Path(destination))
    if isinstance(opened, SingleRun) and opened.kind == "object":
        printout = _print_object(opened, longest, finest or OBJECT_RESOLUTION, folder)
    else:
        printout = _print_sheets(opened, longest, finest or PAPER_RESOLUTION, paper, images, folder)
    return dataclasses.replace(printout, description=printout.description + _prospects(opened))


def _prospects(run: Printable) -> str:
    """What the run achieved, which is worth knowing before paying for a print."""
    if isinstance(run, AttackRun):
        return ""
    summary, settings = run.summary, run.summary["settings"]
    traced = settings.get("renderer") == "mitsuba"
    interrupted = (summary.get("made_with") or summary).get("interrupted", False)
    return (
        f"\nBefore printing, its adversariality is {summary['adversariality']:.1%}, simulated "
        + ("by the path tracer." if traced else f"under {settings['scene_name']}.")
        + " The run was interrupted: repeat its command to finish it." * interrupted
    )


def _print_object(run: SingleRun, size: float, resolution: float, folder: RunFolder) -> Printout:
    import_extra("lib3mf", "print")
    mesh = weld(to_size(run.result.exhibit.adversarial, size))
    if not len(mesh.faces):
        raise InputError(
            f"{run.name} has no triangle with an area. Make the run from a solid mesh."
        )
    sound, grain = soundness(mesh), object_grain(run.result.exhibit, mesh)
    warnings = []
    if not sound.watertight:
        warnings.append(
            f"The mesh is not watertight: {sound.open_edges} edges border a hole, and "
            f"{sound.tangled_edges} join triangles that do not make one surface. A print service "
            "may refuse it, or repair it and lose the texture. Close the mesh in a modelling tool "
            "and make the run again."
        )
    elif sound.volume < resolution**3:
        warnings.append("The mesh encloses no volume. Give it thickness and make the run again.")
    if sound.parts > 1:
        warnings.append(
            f"The mesh has {sound.parts} separate parts. Any that do not overlap will print loose."
        )
    material, send = mesh.materials[0], _correction(run)
    assert material.texture is not None
    material = dataclasses.replace(material, texture=send(material.texture))
    mesh = dataclasses.replace(mesh, materials=(material,))
    with folder.staging() as scratch:
        write_3mf(mesh, scratch / "print.3mf")
        write_zipped_obj(mesh, scratch / "print-obj.zip")
    sides = " x ".join(f"{side:.1f}" for side in mesh.vertices.amax(0).tolist())
    solid = f", watertight, {sound.volume / 1000:.1f} cm3" if sound.watertight else ""
    return Printout(
        [folder.path / "print.3mf", folder.path / "print-obj.zip"],
        f"{run.title}: {sides} mm, {len(mesh.faces)} triangles{solid}. The OBJ is in millimetres.",
        warnings + _too_fine(grain, resolution, size),
        grain,
        sound.watertight,
    )


def _print_sheets(
    run: Printable, size: float, resolution: float, paper: str, images: int, folder: RunFolder
) -> Printout:
    wanted, warnings, shown = 1, [], ""
    if isinstance(run, AttackRun):
        images = min(images, run.summary["images"])
        wanted = images * run.attack_count
        shown = f" These are the first {images} of {run.summary['images']} images (--limit)."
        if wanted > MOST_PAIRS:
            raise InputError(
                f"--limit {images} makes {wanted} pairs, and there are markers for {MOST_PAIRS}. "
                f"Give at most {MOST_PAIRS // run.attack_count}."
            )
    pairs, send = [run.pair(number) for number in range(wanted)], _correction(run)
    prints = [
        Print(2 * number + side, send(pixels), f"{word}: {pair.name}")
        for number, pair in enumerate(pairs)
        for side, (word, pixels) in enumerate(
            [("Clean", pair.clean), ("Adversarial", pair.adversarial)]
        )
    ]
    sheets = lay_out(prints, size, paper)
    if len(sheets.pages[0]) == 1:
        warnings.append(
            f"A pair does not fit side by side on {paper}, so each picture has its own page."
        )
    grain = min(picture_grain(p.clean, p.adversarial, size) for p in pairs[:_GRAIN_PAIRS])
    with folder.staging() as scratch:
        write_pdf(sheets, run.title, scratch / "print.pdf")
    pages = f"{len(sheets.pages)} page{'s' * (len(sheets.pages) > 1)} of {paper}"
    return Printout(
        [folder.path / "print.pdf"],
        f"{run.title}: {len(prints)} pictures, {size:g} mm on the longest side, on {pages}.{shown}",
        warnings + _too_fine(grain, resolution, size),
        grain,
    )


def _correction(run: Printable) -> Callable[[Tensor], Tensor]:
    """A run holds colours as they should come out, and a calibrated printer needs others sent."""
    printer = run.summary.get("printer")
    if printer and "colours" in printer:
        return from_calibration(printer, printer["name"]).to_send
    return lambda pixels: pixels


def _too_fine(grain: float, resolution: float, size: float) -> list[str]:
    if grain >= resolution:
        return []
    return [
        f"The pattern is finer than the printer's resolution: a quarter of it is in features under "
        f"{grain:.2g} mm, and the printer is taken to hold {resolution:g} mm (--resolution). "
        f"Print it at --size {math.ceil(size * resolution / grain)}mm or more."
    ]
