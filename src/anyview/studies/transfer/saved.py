"""The adversarial sets on disk, each of which is a data set that `attack` can read again."""

import re
from collections.abc import Iterator
from pathlib import Path

from torch import Tensor

from anyview.files.datasets.pictures import LABELS_FILE
from anyview.files.images import encode_png
from anyview.files.runs import RunFolder
from anyview.files.tables import format_table
from anyview.studies.transfer.bench import Bench, Trial
from anyview.studies.transfer.study import Study

IMAGES = "images"
ORIGINALS = f"{IMAGES}/original"


def sets(study: Study) -> Iterator[tuple[str, Trial, dict[str, str]]]:
    """Each set's folder within the run, what makes it, and its columns in results.csv."""
    pairs = ((attack, source) for attack in study.attacks for source in study.sources)
    for number, (attack, source) in enumerate(pairs, 1):
        words = f"{number} {attack.method} {attack.eps} {Path(source.name).name[-40:]}"
        key = {"method": attack.method, "eps": attack.eps, "source": source.name}
        yield f"{IMAGES}/" + re.sub(r"\W+", "-", words), Trial.of(attack.plan, source), key


def write_batch(bench: Bench, run: RunFolder) -> None:
    _write(run.path / ORIGINALS, bench.batch.indices, bench.batch.images)
    for folder, trial, _ in sets(bench.study):
        _write(run.path / folder, bench.batch.indices, bench.images(trial))


def write_labels(study: Study, run: RunFolder) -> None:
    listed = zip(study.sample.indices, study.sample.labels, strict=True)
    rows = [{"file": _file(index), "label": label} for index, label in listed]
    for row, target in zip(rows, study.sample.targets or (), strict=False):
        row["target"] = target
    table = format_table(rows)
    for folder in (ORIGINALS, *(folder for folder, _, _ in sets(study))):
        RunFolder(run.path / folder).write(LABELS_FILE, table)


def _write(folder: Path, indices: list[int], images: Tensor) -> None:
    with RunFolder(folder).staging() as scratch:
        for index, image in zip(indices, images, strict=True):
            (scratch / _file(index)).write_bytes(encode_png(image))


def _file(index: int) -> str:
    return f"{index:06d}.png"
