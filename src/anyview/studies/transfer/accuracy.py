"""Clean, direct and transfer accuracy: counted batch by batch, then set out as rows."""

from collections.abc import Iterator
from typing import Any

import torch

from anyview.budget import view_distances
from anyview.colour import srgb_to_lab
from anyview.evaluation.shares import share, wilson
from anyview.studies.transfer.bench import Bench, Trial
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.tally import Tally


def count(bench: Bench) -> None:
    study, tally, originals = bench.study, bench.tally, bench.batch.images
    lab = srgb_to_lab(originals / 255)
    for model in study.models:
        tally.add(("clean", model.name), bench.clean(model).right)
        tally.add(("clean top 5", model.name), bench.clean(model).in_top_5)
    withstood: dict[tuple[str, str], torch.Tensor] = {}
    for attack in study.attacks:
        for source in study.sources:
            trial, key = Trial.of(attack.plan, source), (str(attack), source.name)
            images = bench.images(trial)
            levels = (images.int() - originals).flatten(1)
            changed = levels.any(1)
            tally.add(
                ("delta_e", *key), view_distances(srgb_to_lab(images / 255), lab, None)[changed]
            )
            tally.keep_largest(("linf", *key), levels.abs())
            tally.keep_largest(("l2 squared", *key), levels.square().sum(1))
            for model in study.evaluated(attack, source):
                verdict = bench.verdict(trial, model)
                tally.add(("right", *key, model.name), verdict.right)
                tally.add(("top 5", *key, model.name), verdict.in_top_5)
                tally.add(("won", *key, model.name), verdict.won)
                so_far = withstood.get((attack.eps, model.name), bench.clean(model).right)
                withstood[attack.eps, model.name] = so_far & verdict.right
    for (eps, name), right in withstood.items():
        tally.add(("withstood", eps, name), right)


def rows(study: Study, tally: Tally) -> Iterator[dict[str, Any]]:
    total = tally.images
    for attack in study.attacks:
        for source in study.sources:
            key = str(attack), source.name
            for model in study.evaluated(attack, source):
                yield {
                    "method": attack.method,
                    "eps": attack.eps,
                    "source": source.name,
                    "evaluated": model.name,
                    **_columns("accuracy", tally["right", *key, model.name], total),
                    **_columns("top5_accuracy", tally["top 5", *key, model.name], total),
                    **_columns("adversariality", tally["won", *key, model.name], total),
                    "clean_accuracy": tally["clean", model.name] / total,
                    "clean_top5_accuracy": tally["clean top 5", model.name] / total,
                    "images": total,
                    "targeted": study.is_targeted(attack),
                    "defence": study.defence,
                    "norm": attack.plan.norm,
                    "eps_value": attack.eps_value,
                    "alpha": attack.plan.alpha,
                    "steps": attack.plan.steps,
                    "largest_linf": tally["linf", *key] / 255,
                    "largest_l2": tally["l2 squared", *key] ** 0.5 / 255,
                    "delta_e": tally["delta_e", *key] / total,
                }


def clean(study: Study, tally: Tally) -> Iterator[dict[str, Any]]:
    for model in study.models:
        yield {
            "model": model.name,
            **share("accuracy", tally["clean", model.name], tally.images),
            **share("top5_accuracy", tally["clean top 5", model.name], tally.images),
        }


def worst_case(study: Study, tally: Tally) -> Iterator[dict[str, Any]]:
    """The share of images that are right when clean and under every attack at an eps.

    A random model is left out: more draws alone would lower its figure.
    """
    for model in study.models:
        for eps in dict.fromkeys(attack.eps for attack in study.attacks if attack.plan.steps):
            if not model.classifier.stochastic:
                right = tally["withstood", eps, model.name]
                yield {"model": model.name, "eps": eps, **share("accuracy", right, tally.images)}


def _columns(name: str, count: int, total: int) -> dict[str, float]:
    low, high = wilson(count, total)
    return {name: count / total, f"{name}_low": low, f"{name}_high": high}
