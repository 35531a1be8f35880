"""Turn predictions into the figures of result.json."""

from collections import Counter
from typing import Any

from torch import Tensor

from anyview.evaluation.classes import Classes
from anyview.evaluation.shares import share
from anyview.evaluation.views import ADVERSARIAL, ORIGINAL, Sightings

_BINS = 5
_OFF_TARGET_CLASSES = 5


def shares(predictions: Tensor, classes: Classes) -> dict[str, Any]:
    adversarial, true = classes.is_adversarial(predictions), classes.is_true(predictions)
    masks = {"adversariality": adversarial, "accuracy": true, "other": ~(adversarial | true)}
    figures: dict[str, Any] = {}
    for name, mask in masks.items():
        figures |= share(name, int(mask.sum()), len(mask))
    return figures


def off_target(predictions: Tensor, classes: Classes) -> list[dict[str, Any]]:
    """The commonest classes that are neither the target nor true."""
    counts = Counter(predictions[~classes.is_true(predictions)].tolist())
    del counts[classes.target]
    return [
        classes.named(index) | share("share", count, len(predictions))
        for index, count in counts.most_common(_OFF_TARGET_CLASSES)
    ]


def by_parameter(values: Tensor, won: Tensor) -> list[dict[str, Any]]:
    """Success in bins that hold equally many views."""
    return [
        {"low": values[rows].min().item(), "high": values[rows].max().item(), "views": len(rows)}
        | share("adversariality", int(won[rows].sum()), len(rows))
        for rows in values.argsort().tensor_split(min(_BINS, len(values)))
    ]


def describe(sightings: Sightings, classes: Classes) -> dict[str, Any]:
    predictions = sightings.predictions
    won = classes.is_adversarial(predictions[ADVERSARIAL])

    def sample(side: int, view: int) -> dict[str, Any]:
        tops = predictions[side]
        outcome = "true" if classes.is_true(tops)[view] else "other"
        return classes.named(int(tops[view])) | {
            "probability": sightings.probabilities[side][view].item(),
            "outcome": "adversarial" if classes.is_adversarial(tops)[view] else outcome,
        }

    return {
        **shares(predictions[ADVERSARIAL], classes),
        "eval_views": len(won),
        "original": shares(predictions[ORIGINAL], classes) | {"views": len(predictions[ORIGINAL])},
        "off_target": off_target(predictions[ADVERSARIAL], classes),
        "by_parameter": {name: by_parameter(v, won) for name, v in sightings.parameters.items()},
        "samples": [
            {"original": sample(ORIGINAL, view), "adversarial": sample(ADVERSARIAL, view)}
            for view in range(sightings.samples.shape[1])
        ],
    }
