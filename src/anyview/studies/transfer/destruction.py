"""Kurakin et al.'s destruction rate: of the images that were right when clean and wrong when
attacked, the share that is right again after a transformation."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from anyview.evaluation.shares import wilson
from anyview.studies.transfer.bench import Bench, Trial
from anyview.studies.transfer.models import Model
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.tally import Tally
from anyview.studies.transfer.transformations import TRANSFORMATIONS


def sweep(bench: Bench) -> None:
    tally, batch = bench.tally, bench.batch
    for model in bench.study.sources:
        for setting, right in _right_after(bench, model, batch.images, batch.labels):
            tally.add(("clean after", model.name, *setting), right)
        for attack in bench.study.swept:
            trial, key = Trial.of(attack.plan, model), (str(attack), model.name)
            fooled = bench.clean(model).right & ~bench.verdict(trial, model).right
            tally.add(("fooled", *key), fooled)
            if fooled.any():
                images, labels = bench.images(trial)[fooled], batch.labels[fooled]
                for setting, right in _right_after(bench, model, images, labels):
                    tally.add(("restored", *key, *setting), right)


def rows(study: Study, tally: Tally) -> Iterator[dict[str, Any]]:
    settings = [(t.name, level) for t in TRANSFORMATIONS for level in t.levels]
    for model in study.sources:
        for attack in study.swept:
            fooled = tally["fooled", str(attack), model.name]
            for name, level in settings:
                restored = tally["restored", str(attack), model.name, name, level]
                low, high = wilson(restored, fooled)
                yield {
                    "method": attack.method,
                    "eps": attack.eps,
                    "model": model.name,
                    "transformation": name,
                    "level": level,
                    "destruction_rate": restored / fooled if fooled else None,
                    "destruction_low": low,
                    "destruction_high": high,
                    "restored": restored,
                    "fooled": fooled,
                    "clean_accuracy": tally["clean after", model.name, name, level] / tally.images,
                }


def _right_after(
    bench: Bench, model: Model, images: Tensor, labels: Tensor
) -> Iterator[tuple[tuple[str, float], Tensor]]:
    for transformation in TRANSFORMATIONS:
        for level in transformation.levels:
            with bench.seeded("sweep", transformation.name, level):
                top = model.logits(transformation.in_8_bits(images, level)).argmax(1)
            yield (transformation.name, level), top == labels
