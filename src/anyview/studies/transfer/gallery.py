"""A few images from across the sample: original, perturbation and adversarial."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from anyview.studies.transfer.bench import Bench, Trial
from anyview.studies.transfer.charts import short
from anyview.studies.transfer.models import Model
from anyview.studies.transfer.options import Attack
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.tally import Tally

_IMAGES = 6
_INCHES = 1.35


def collect(bench: Bench) -> None:
    study, batch = bench.study, bench.batch
    for place in _places(study):
        if not 0 <= (row := place - batch.start) < len(batch.images):
            continue
        for model in study.sources:
            shown = {"": (batch.images, bench.clean(model))}
            for attack in _attacks(study):
                trial = Trial.of(attack.plan, model)
                shown[str(attack)] = bench.images(trial), bench.verdict(trial, model)
            for name, (images, verdict) in shown.items():
                bench.tally.gallery[place, model.name, name] = (
                    images[row].cpu().clone(),
                    model.class_name(int(verdict.top[row]), study.labels),
                    bool(verdict.right[row]),
                )


def draw(study: Study, tally: Tally, model: Model) -> Figure:
    """One column for each image. Green captions are right, and red ones wrong."""
    places, attacks = _places(study), _attacks(study)
    rows = 1 + 2 * len(attacks)
    size = max(4, _INCHES * len(places) + 0.7), (_INCHES + 0.15) * rows + 0.6
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(f"Made on and judged by {short(model.title, 40)}")
    grid = figure.subplots(rows, len(places), squeeze=False)
    for place, column in zip(places, grid.T, strict=True):
        original, seen, right = tally.gallery[place, model.name, ""]
        column[0].set_title(short(study.labels.names[study.sample.labels[place]], 16), size=9)
        _show(column[0], original, seen, right)
        for number, attack in enumerate(attacks):
            image, seen, right = tally.gallery[place, model.name, str(attack)]
            change = image.int() - original
            gain = 127 // max(1, int(change.abs().max())) or 0.5
            _show(column[1 + 2 * number], (128 + gain * change).byte(), f"change x {gain}", None)
            _show(column[2 + 2 * number], image, seen, right)
    names = ["original", *(name for a in attacks for name in ("perturbation", str(a)))]
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(name.replace(" at ", "\n"), size=9)
    return figure


def _places(study: Study) -> list[int]:
    return sorted({int(place) for place in np.linspace(0, len(study.sample) - 1, _IMAGES)})


def _attacks(study: Study) -> list[Attack]:
    return [attack for attack in study.strongest if attack.plan.steps]


def _show(axes: Axes, image: Tensor, caption: str, right: bool | None) -> None:
    axes.imshow(image.permute(1, 2, 0).numpy())
    axes.set(xticks=[], yticks=[], frame_on=False)
    colour = {True: "#1a7f37", False: "#c62828", None: "#555555"}[right]
    axes.set_xlabel(short(caption, 18), color=colour, size=9, labelpad=2)
