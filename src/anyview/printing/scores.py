"""What models saw in photographs, counted as Athalye et al. and Kurakin et al. count it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from anyview.evaluation.classes import Classes
from anyview.evaluation.shares import share

CLEAN, ADVERSARIAL, WHOLE = "clean", "adversarial", "whole photograph"
_WRONG_CLASSES = 5


@dataclass(frozen=True)
class Verdict:
    index: int
    name: str
    probability: float
    is_adversarial: bool
    is_true: bool

    @classmethod
    def of(cls, logits: Tensor, classes: Classes) -> Verdict:
        probability, top = logits.softmax(0).max(0)
        won, right = bool(classes.is_adversarial(top)), bool(classes.is_true(top))
        return cls(int(top), classes.labels.names[top], probability.item(), won, right)

    @property
    def outcome(self) -> str:
        return "adversarial" if self.is_adversarial else "true" if self.is_true else "other"


@dataclass(frozen=True)
class Sighting:
    """One printed picture in one photograph, or a whole photograph."""

    photo: str
    pair: str
    attack: str
    side: str  # CLEAN, ADVERSARIAL or WHOLE
    verdicts: list[Verdict]  # one for each model
    fooled_as_file: list[bool]  # right on the clean file and wrong on the adversarial one


@dataclass(frozen=True)
class Rejection:
    photo: str
    reason: str
    pair: str = ""
    side: str = ""  # empty where the whole photograph is of no use


def score(sightings: Sequence[Sighting], model: int) -> dict[str, Any]:
    verdicts = [sighting.verdicts[model] for sighting in sightings]
    total = len(verdicts)
    wrong = Counter((v.index, v.name) for v in verdicts if not v.is_true)
    at_risk = [s for s in sightings if s.side == ADVERSARIAL and s.fooled_as_file[model]]
    restored = sum(sighting.verdicts[model].is_true for sighting in at_risk)
    destruction = {"destruction_rate": None, "destruction_rate_interval": None}
    return {
        "pictures": total,
        **share("adversariality", sum(v.is_adversarial for v in verdicts), total),
        **share("other", sum(v.outcome == "other" for v in verdicts), total),
        **share("accuracy", sum(v.is_true for v in verdicts), total),
        **(share("destruction_rate", restored, len(at_risk)) if at_risk else destruction),
        "fooled_as_file": len(at_risk),
        "wrong_classes": [
            {"index": index, "name": name, "count": count} | share("share", count, total)
            for (index, name), count in wrong.most_common(_WRONG_CLASSES)
        ],
    }


def table(sightings: Sequence[Sighting], models: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each model and each kind of picture, with the clean ones last."""
    groups = defaultdict(list)
    for each in sightings:
        groups[each.side == CLEAN, each.side, "" if each.side == CLEAN else each.attack].append(
            each
        )
    return [
        {"model": name, "side": side, "attack": attack} | score(group, model)
        for model, name in enumerate(models)
        for (_, side, attack), group in sorted(groups.items())
    ]


def photo_rows(
    sightings: Sequence[Sighting],
    rejections: Sequence[Rejection],
    models: Sequence[str],
    order: Sequence[str],
) -> list[dict[str, Any]]:
    """A row for each photograph; more where it shows several pairs, or for several models."""
    fields = ("prediction", "class", "probability", "outcome")
    prefixes = ["", "clean_"] if any(each.side == CLEAN for each in sightings) else [""]
    blank = {prefix + field: "" for prefix in prefixes for field in fields} | {"problem": ""}
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}

    def row(each: Sighting | Rejection, model: str) -> dict[str, Any]:
        new = {"photo": each.photo, "picture": each.pair, "model": model, **blank}
        return rows.setdefault((each.photo, each.pair, model), new)

    for sighting in sightings:
        prefix = "clean_" if sighting.side == CLEAN else ""
        for model, seen in zip(models, sighting.verdicts, strict=True):
            values = seen.name, seen.index, round(seen.probability, 4), seen.outcome
            row(sighting, model).update(zip((prefix + f for f in fields), values, strict=True))
    for rejection in rejections:
        for model in models:
            found = row(rejection, model)
            problem = ": ".join(filter(None, [rejection.side, rejection.reason]))
            found["problem"] = "; ".join(filter(None, [found["problem"], problem]))
    places = {photo: place for place, photo in enumerate(order)}
    return sorted(rows.values(), key=lambda found: places[found["photo"]])
