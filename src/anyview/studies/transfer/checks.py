"""Signs that a figure shows a broken attack and not a robust model (Athalye, Carlini, Wagner)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from anyview.evaluation.shares import wilson
from anyview.recipes.classic import LEVEL, Plan, random_corner
from anyview.studies.transfer.bench import Bench, Trial
from anyview.studies.transfer.models import Model
from anyview.studies.transfer.options import Attack
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.tally import Key, Tally

_UNBOUNDED_IMAGES = 8
_UNBOUNDED_PLANS = [Plan("ifgsm", "linf", 1.0, levels * LEVEL, 8) for levels in (2, 4, 8, 16, 32)]
_ROUNDING_TOLERANCE = 0.02  # of the images
_MASKED = "Its gradient is probably masked or misleading, so its accuracy overstates robustness."

# Each check yields a finding, or None for a comparison that passed.
Outcomes = Iterator[str | None]


def probe(bench: Bench) -> None:
    """Count the evidence in one batch. Extra attacks run only where some image survived."""
    study = bench.study
    for model in study.sources:
        survived_all = torch.ones_like(bench.batch.labels, dtype=torch.bool)
        for attack in _checked(study):
            trial = Trial.of(attack.plan, model)
            verdict, key = bench.verdict(trial, model), (str(attack), model.name)
            survived_all &= verdict.right
            bench.tally.add(("stalled", *key), bench.stalled[trial] & ~verdict.won)
            for other in study.sources:
                if other is not model:
                    rival = bench.verdict(Trial.of(attack.plan, other), model).won
                    _compare(bench.tally, ("transfer", *key, other.name), rival, verdict.won)
            if attack.plan.steps > 1 and not verdict.won.all():
                rival = bench.verdict(trial.in_one_step(), model).won
                _compare(bench.tally, ("one step", *key), rival, verdict.won)
            if not study.is_targeted(attack) and not verdict.won.all():
                with bench.seeded("noise", *key):
                    logits = model.logits(random_corner(bench.batch.images, attack.plan))
                rival = logits.argmax(1) != bench.batch.labels
                _compare(bench.tally, ("noise", *key), rival, verdict.won)
        if _checked(study):
            _attack_without_bound(bench, model, survived_all)


def conclude(study: Study, tally: Tally) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The findings, and for each check whether it passed, failed or did not apply."""
    findings, statuses = [], {}
    for name, check in _CHECKS.items():
        outcomes = list(check(study, tally))
        findings += [{"check": name, "message": text} for text in dict.fromkeys(outcomes) if text]
        statuses[name] = "failed" if any(outcomes) else "passed" if outcomes else "not applicable"
    return findings, statuses


def _checked(study: Study) -> list[Attack]:
    """EOT gives up strength on the plain image by design, so it is not held to these checks."""
    return [a for a in study.attacks if a.plan.steps and a.plan.method != "eot"]


def _pairs(study: Study) -> Iterator[tuple[Attack, Model]]:
    return ((attack, model) for model in study.sources for attack in _checked(study))


def _compare(tally: Tally, key: Key, rival_won: Tensor, won: Tensor) -> None:
    tally.add((*key, "only rival"), rival_won & ~won)
    tally.add((*key, "only attack"), won & ~rival_won)


def _rival_lead(tally: Tally, key: Key) -> int:
    """How many more images the rival won, if that is beyond chance by McNemar's test; else 0."""
    gained, lost = tally[(*key, "only rival")], tally[(*key, "only attack")]
    return gained - lost if gained - lost >= 2 * math.sqrt(gained + lost) else 0


def _attack_without_bound(bench: Bench, model: Model, survived: Tensor) -> None:
    room = _UNBOUNDED_IMAGES - bench.tally["unbounded tried", model.name]
    images, labels = bench.batch.images[survived][:room], bench.batch.labels[survived][:room]
    bench.tally.add(("unbounded tried", model.name), len(images))
    with bench.seeded("unbounded", model.name):
        for plan in _UNBOUNDED_PLANS:
            if len(images) == 0:
                break
            images, _ = bench.descend(plan, model, images, labels)
            right = model.logits(images).argmax(1) == labels
            images, labels = images[right], labels[right]
    bench.tally.add(("unbounded survived", model.name), len(images))


def _zero_gradients(study: Study, tally: Tally) -> Outcomes:
    for model in study.sources if _checked(study) else ():
        stalled = max(tally["stalled", str(attack), model.name] for attack in _checked(study))
        yield _finding(
            stalled,
            f"{model.title} gives a zero or NaN gradient on {stalled} of {tally.images} images, "
            "which count as withstanding the attack only because it could not move. Look for "
            "rounding, clipping or saturation in the model.",
        )


def _rounding(study: Study, tally: Tally) -> Outcomes:
    """FGSM's comparable figure must not stand as a model's lowest when rounding is its cause."""

    def right(attack: Attack, model: Model) -> int:
        return tally["right", str(attack), model.name, model.name]

    for attack, model in _pairs(study):
        if attack.plan.method == "fgsm" and not study.is_targeted(attack):
            exact = right(attack, model) - tally["lost to rounding", repr(attack.plan), model.name]
            lowest = min(right(a, model) for a in study.attacks if a.eps == attack.eps)
            yield _finding(
                lowest - exact > _ROUNDING_TOLERANCE * tally.images,
                f"{attack} leaves {model.title} {right(attack, model) / tally.images:.1%} only "
                f"because float32 rounds its gradient; the exact one leaves "
                f"{exact / tally.images:.1%}. Add --method pgd.",
            )


def _one_step(study: Study, tally: Tally) -> Outcomes:
    for attack, model in _pairs(study):
        if attack.plan.steps > 1:
            lead = _rival_lead(tally, ("one step", str(attack), model.name))
            cause = "Raise --steps or --alpha." if attack.plan.falls_short else _MASKED
            yield _finding(
                lead, f"One step beats {attack} on {model.title}, by {lead} images. {cause}"
            )


def _transfer(study: Study, tally: Tally) -> Outcomes:
    for attack, model in _pairs(study):
        for other in study.sources:
            if other is not model:
                lead = _rival_lead(tally, ("transfer", str(attack), model.name, other.name))
                yield _finding(
                    lead,
                    f"Transfer from {other.title} beats the direct {attack} on {model.title}, by "
                    f"{lead} images. {_MASKED}",
                )


def _noise(study: Study, tally: Tally) -> Outcomes:
    for attack, model in _pairs(study):
        if not study.is_targeted(attack):
            lead = _rival_lead(tally, ("noise", str(attack), model.name))
            yield _finding(
                lead, f"Random noise beats {attack} on {model.title}, by {lead} images. {_MASKED}"
            )


def _unbounded(study: Study, tally: Tally) -> Outcomes:
    for model in study.sources if _checked(study) else ():
        left, tried = tally["unbounded survived", model.name], tally["unbounded tried", model.name]
        yield _finding(
            left,
            f"An unbounded attack on {model.title} fails on {left} of {tried} images, though it "
            f"may change them without limit. {_MASKED}",
        )


def _reach(study: Study, tally: Tally) -> Outcomes:
    for attack in study.attacks:
        if plan := attack.plan if attack.plan.steps else None:
            yield _finding(
                plan.falls_short,
                f"{attack} cannot reach eps: {plan.steps} steps of {plan.alpha:.3g} cover "
                f"{plan.steps * plan.alpha / plan.radius:.0%} of it. Raise --steps or --alpha, "
                "or leave one of them out.",
            )
            levels = round(plan.radius / LEVEL)
            yield _finding(
                plan.radius < 0.98 * attack.eps_value,
                f"eps {attack.eps} is {attack.eps_value / LEVEL:.3f} 8-bit levels, so images can "
                f"move by only {levels}/255. For the next level, write {levels + 1}/255.",
            )


def _clean_accuracy(study: Study, tally: Tally) -> Outcomes:
    for model in study.models:
        right = tally["clean", model.name]
        yield _finding(
            wilson(right, tally.images)[1] < 0.3
            or (tally.images >= 20 and right / tally.images <= 1.1 / len(study.labels)),
            f"{model.title} gets only {right} of the {tally.images} images right before any "
            "attack. Unless they are already adversarial, check the order of the labels, --mean "
            "and --std.",
        )


def _finding(found: int, message: str) -> str | None:
    return message if found else None


_CHECKS = {
    "zero gradients": _zero_gradients,
    "rounding spares images": _rounding,
    "one step beats many": _one_step,
    "transfer beats direct": _transfer,
    "noise beats the attack": _noise,
    "unbounded attack fails": _unbounded,
    "steps cannot reach eps": _reach,
    "low clean accuracy": _clean_accuracy,
}
