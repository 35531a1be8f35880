"""Running a study in its folder: batch by batch, with checkpoints, and result.json last."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from anyview.files.runs import RESULT, RunFolder
from anyview.files.tables import format_table
from anyview.studies.transfer import accuracy, charts, checks, destruction, gallery, saved
from anyview.studies.transfer.bench import Bench
from anyview.studies.transfer.page import page
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.summary import summarise
from anyview.studies.transfer.tally import Tally

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_SECONDS = 10
_CPU_BATCH = 100
_CPU_BATCH_PIXELS = 2**19
_ACCELERATOR_GAIN = 10


def measure(study: Study, run: RunFolder, report_done: Callable[[int], None]) -> Tally:
    checkpoint = run.path / CHECKPOINT
    tally = Tally.read(checkpoint) if checkpoint.is_file() else Tally()
    report_done(tally.images)
    saved_at = time.monotonic()
    for batch in study.sample.batches(tally.images, _batch_size(study), study.device):
        bench = Bench(study, batch, tally)
        for stage in (accuracy.count, checks.probe, gallery.collect):
            stage(bench)
        if study.swept:
            destruction.sweep(bench)
        if study.save_images:
            saved.write_batch(bench, run)
        tally.images += len(batch.images)
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            run.write(CHECKPOINT, tally.to_bytes())
            saved_at = time.monotonic()
        report_done(tally.images)
    return tally


def finish(study: Study, tally: Tally, run: RunFolder, versions: Mapping[str, str]) -> None:
    summary: dict[str, Any] = summarise(study, tally) | {"versions": versions}
    run.write("results.csv", format_table(summary["results"]))
    if summary["destruction"]:
        run.write("destruction.csv", format_table(summary["destruction"]))
    if study.save_images:
        saved.write_labels(study, run)
    with matplotlib.style.context("default"):
        pictures = {name: charts.to_png(figure) for name, figure in _figures(study, tally, summary)}
    for name, picture in pictures.items():
        run.write(f"{name}.png", picture)
    run.write("report.html", page(summary, pictures))
    run.write_json(RESULT, summary | {"charts": [f"{name}.png" for name in pictures]})
    (run.path / CHECKPOINT).unlink(missing_ok=True)


def _figures(study: Study, tally: Tally, summary: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    yield "accuracy", charts.accuracy_bars(summary)
    if len({attack.eps_value for attack in study.attacks if attack.plan.steps}) > 1:
        yield "accuracy-against-eps", charts.accuracy_against_eps(summary)
    if summary["destruction"]:
        yield "destruction", charts.destruction_rates(summary)
    for number, model in enumerate(study.sources, 1):
        yield f"gallery-{number}", gallery.draw(study, tally, model)


def _batch_size(study: Study) -> int:
    images = min(_CPU_BATCH, max(2, _CPU_BATCH_PIXELS // math.prod(study.sample.size)))
    return images * (1 if study.device.type == "cpu" else _ACCELERATOR_GAIN)
