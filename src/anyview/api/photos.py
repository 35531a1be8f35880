"""Score real photographs of a print."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from anyview.api import driver
from anyview.api.inputs import digest
from anyview.api.models import ModelOptions, Models
from anyview.api.photo_scoring import Scorer
from anyview.api.printable import Printable, open_run
from anyview.api.result import versions
from anyview.api.robust import refuse_unknown
from anyview.api.settings import count
from anyview.errors import InputError
from anyview.files.runs import RESULT, RunFolder
from anyview.files.shots import Shots
from anyview.files.tables import format_table
from anyview.printing import scores
from anyview.progress import Watcher, counter, unwatched
from anyview.report.contact_sheet import contact_sheet
from anyview.report.photos import photos_lines, photos_page

CONTACT_SHEET = "contact-sheet.jpg"
_FROM_THE_RUN = ("delta_e", "gradient_views", "optimise_seconds")
_NAMED_IN_ERROR = 5


@dataclass(repr=False, eq=False)
class PhotosResult:
    summary: dict[str, Any]  # what result.json holds
    rows: list[dict[str, Any]]  # of results.csv
    contact_sheet: bytes  # a JPEG file
    identity: dict[str, Any]
    folder: Path | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.adversariality: float = self.summary["adversariality"]
        self.accuracy: float | None = self.summary["accuracy"]
        self.destruction_rate: float | None = self.summary["destruction_rate"]
        self.table: list[dict[str, Any]] = self.summary["table"]
        self.unusable: list[dict[str, str]] = self.summary["unusable"]

    def __repr__(self) -> str:
        return "\n".join(photos_lines(self.summary))

    def save(self, folder: str | Path) -> Path:
        """Write the folder. One that holds other results is refused."""
        run = RunFolder(Path(folder))
        run.claim(self.identity)
        run.write("results.csv", format_table(self.rows))
        run.write(CONTACT_SHEET, self.contact_sheet)
        run.write("report.html", photos_page(self.summary, self.contact_sheet))
        run.write_json(RESULT, self.summary)
        self.folder = run.path
        return run.path


def photos(
    source: str | Path,
    run: Any,
    *,
    whole: bool = False,
    frames: int = 100,
    target: str | int | None = None,
    true: str | int | Iterable[str | int] | None = None,
    out: driver.Destination = None,
    progress: Watcher | None = None,
    **model_options: Unpack[ModelOptions],
) -> PhotosResult:
    """Classify a folder of photographs, or a video, of the print of `run`. See docs/printing.md.

    Pictures on a sheet are found by their markers, unless `whole`. The model and the classes are
    the run's unless they are given.
    """
    refuse_unknown(model_options, ModelOptions)
    opened, shots = open_run(run), Shots(source, count(frames, "--frames"))
    if whole and opened.kind == "attack":
        raise InputError("Only markers tell an attack's pictures apart. Drop --whole.")
    whole = whole or opened.kind == "object"
    given = {key: value for key, value in model_options.items() if value is not None}
    models = opened.models(given)
    classes = opened.classes(models.labels, target, true)
    identity = {
        "kind": "photos",
        "run": opened.digest,
        "photographs": shots.digest(),
        "model": models.fingerprints,
        "classes": digest(*((each.target, sorted(each.true)) for each in classes)),
        "whole": whole,
    }
    if folder := driver.run_folder(out, [Path(opened.name).stem, "photos"], identity):
        folder.holds(identity)

    scorer = Scorer(opened, models, classes, whole)
    advance = counter(progress or unwatched, "scoring", len(shots))
    for shot in shots:
        scorer.add(shot)
        advance(1)
    summary, hardest = _summarise(opened, shots, models, scorer)
    summary["targeted"] = classes[0].target is not None
    if opened.kind != "attack":
        summary |= classes[0].describe()
        if not classes[0].true:
            summary["notes"].append("For a share of correct answers, name the scene with --true.")
            for figures in filter(None, (summary, summary["original"], *summary["table"])):
                figures.update(accuracy=None, accuracy_interval=None)
        elif classes[0].assumed:
            summary["notes"].append("The true class is the one that the run assumed (--true).")
    if "model" not in given and models.fingerprints != opened.fingerprints:
        summary["notes"].append("The model has changed since the run was made.")
    rows = scores.photo_rows(scorer.sightings, scorer.rejections, models.names, scorer.photos)
    sheet = contact_sheet(scorer.sightings, scorer.thumbnails, hardest)
    summary["contact_sheet"] = {"shown": len(scorer.thumbnails), "of": len(scorer.sightings)}
    result = PhotosResult(summary | {"versions": versions()}, rows, sheet, identity)
    if folder:
        result.save(folder.path)
    return result


def _summarise(
    run: Printable, shots: Shots, models: Models, scorer: Scorer
) -> tuple[dict[str, Any], int]:
    """The figures, and the index of the least fooled model, which gives the headline."""
    sides = Counter(sighting.side for sighting in scorer.sightings)
    side = max(scores.WHOLE, scores.ADVERSARIAL, key=sides.__getitem__)  # a patch may have both
    if not sides[side]:
        raise InputError(_nothing_usable(shots, scorer))
    attacked = [sighting for sighting in scorer.sightings if sighting.side == side]
    clean = [sighting for sighting in scorer.sightings if sighting.side == scores.CLEAN]
    figures = [scores.score(attacked, model) for model in range(len(models.names))]
    hardest = min(range(len(figures)), key=lambda model: figures[model]["adversariality"])
    notes = [note for classifier in models.classifiers for note in classifier.notes] + shots.notes
    if sides[scores.WHOLE] and sides[scores.ADVERSARIAL]:
        notes.append(
            "Photographs without readable markers were scored whole, and the others as sheets. "
            f"The headline is from the larger group: {side}."
        )
    if run.kind == "patch" and sides[scores.ADVERSARIAL]:
        notes.append(
            "A patch on its sheet is scored by pasting its photograph into the run's photos."
        )
    if shots.is_video:
        notes.append("Frames of one video are alike, so the intervals are narrower than is fair.")
    elif side == scores.ADVERSARIAL and run.pair_count > 1:
        notes.append("The intervals treat every picture in every photograph as independent.")
    return {
        "kind": "photos",
        "source": shots.path.resolve().name,
        "run": {"kind": run.kind, "title": run.title, "folder": run.folder and str(run.folder)}
        | {name: run.summary[name] for name in ("adversariality", "adversariality_interval")},
        "model": models.names[hardest],
        "side": side,
        **figures[hardest],
        "reached": figures[hardest]["adversariality"] >= run.summary["settings"]["goal"],
        **{name: run.summary[name] for name in _FROM_THE_RUN},
        "original": scores.score(clean, hardest) if clean else None,
        "photographs": len(scorer.photos),
        "photographs_used": len({sighting.photo for sighting in scorer.sightings}),
        "table": scores.table(scorer.sightings, models.names),
        "unusable": [dataclasses.asdict(rejection) for rejection in scorer.rejections],
        "notes": notes,
    }, hardest


def _nothing_usable(shots: Shots, scorer: Scorer) -> str:
    reasons = [f"\n  {each.photo}: {each.reason}." for each in scorer.rejections]
    more = len(reasons) - _NAMED_IN_ERROR
    return (
        f"No photograph in {shots.path} shows a usable adversarial picture. Photograph the print "
        "of this --run, sharp, and with any markers in view."
        + "".join(reasons[:_NAMED_IN_ERROR])
        + (f"\n  And {more} more." if more > 0 else "")
    )
