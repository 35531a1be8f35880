"""Why a run fell short. It takes no gradient views, so --max-views still holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from scipy.special import chdtrc
from torch import Tensor
from torch.nn import functional

from anyview.recipes.rounds import Search, Trial
from anyview.scene import Frame, PoseStream

_PROBE_VIEWS = 24
_TELLING_DISTANCE = 3.0  # a change this large moves any ordinary model's output
_UNRECOGNISABLE = 0.35  # a resemblance
_FEW_VIEWS = 200
_SPENT = 0.7  # of the budget; a run that uses less was not held back by it
_ROUNDING = 0.5  # the delta_e that 8 bits can leave unspent
_FALSE_BLAME = 0.02
_SLIGHT_GAIN = 0.5  # in mean margin, from one round to the next
_NO_PROOF = "Falling short does not show that the model is robust."


def _shortfall(cause: str, explanation: str) -> dict[str, str]:
    return {"cause": cause, "explanation": f"{explanation} {_NO_PROOF}"}


def diagnose(summary: Mapping[str, Any], search: Search, ceiling: float) -> dict[str, str]:
    """`cause` is budget, scene (the paper's two failure modes), views or gradient."""
    distance, success = summary["delta_e"], summary["adversariality"]
    wanted, views = summary["settings"]["goal"], summary["gradient_views"]
    if (spoilt := int(search.spoilt_steps) / search.record.steps) > 0.1:
        return _shortfall(
            "gradient",
            f"The attack itself looks broken: the model's gradient was NaN or infinite on "
            f"{spoilt:.0%} of steps. Look in it for a root, a logarithm or a division near zero.",
        )
    if search.subject.kind == "patch" and summary["settings"]["budget"] >= ceiling:
        return _shortfall(
            "views" if views < _FEW_VIEWS else "scene",
            f"After {views} gradient views the patch is not strong enough. Allow more --max-views, "
            "a larger --area or less --rotation.",
        )
    budget = summary["settings"]["budget"]
    if summary["adversariality_interval"][1] >= wanted and success >= 0.9 * wanted:
        return _shortfall(
            "budget",
            "The gap to the goal is within sampling error: at most, the budget is a little tight. "
            f"Try --budget {1.15 * (budget or distance):.3g}, or more --eval-views.",
        )

    tried = max(trial["delta_e"] for trial in summary["trials"])
    at_ceiling = tried >= 0.9 * ceiling
    unspent = budget and tried < _SPENT * budget and budget - tried > _ROUNDING
    factor = min(max(2, _TELLING_DISTANCE / max(tried, 1e-3)), 50)
    probe = _Probe.of(search, factor, summary["settings"]["seed"])
    stronger_wins = probe.stronger_success - success >= 0.7 * (wanted - success)
    if stronger_wins and budget and not (at_ceiling or unspent):
        return _shortfall(
            "budget",
            f"The budget looks too tight: the same change made {factor:.2g} times as strong wins "
            f"{probe.stronger_success:.0%} of views. Try --budget {max(factor * tried, 1):.3g}, "
            "or more --max-views.",
        )
    if probe.destroyed > 0.2:
        return _shortfall(
            "scene",
            f"The scene looks too broad: {probe.destroyed:.0%} of its views keep almost nothing of "
            "the subject, so no change can survive them. Narrow its noise and lighting with "
            "--scene.",
        )
    weakness = _weakest_range(summary["by_parameter"])
    if not (probe.gains or stronger_wins or weakness) and views >= _FEW_VIEWS / 4:
        return _shortfall(
            "gradient",
            "The attack itself looks broken: even made much stronger, its change moves the model "
            "no nearer the goal, so the model's gradient misleads. Optimise against a similar "
            "model with a plain gradient, then evaluate on this one.",
        )
    if not (budget or at_ceiling):
        return _shortfall(
            "views",
            f"The search for a distance used its {views} gradient views and got only to delta_e "
            f"{tried:.2f} of {ceiling:g}. Allow more --max-views, or spend them all on one "
            f"distance with --budget {min(factor * tried, ceiling):.3g}.",
        )
    if unspent:
        return _shortfall(
            "views",
            f"After {views} gradient views the optimiser has used only delta_e {tried:.2f} of "
            f"--budget {budget:g}, so a larger one will not help. Allow more --max-views.",
        )
    larger = f"--budget {max(1.5 * (budget or tried), 1):.3g}"
    if views >= _FEW_VIEWS and (weakness or at_ceiling):
        sign = weakness or f"even delta_e {tried:.1f} is not enough"
        return _shortfall(
            "scene",
            f"The scene looks too broad: {sign}. Narrow it with --scene, or try {larger} or more "
            "--max-views.",
        )
    if views < _FEW_VIEWS or not _levelled_off(search.record.trials):
        return _shortfall(
            "views",
            f"{views} gradient views look too few for this budget. Allow more --max-views, and "
            f"try {larger} if that is not enough.",
        )
    return _shortfall(
        "budget",
        f"The budget looks too tight: no part of the scene stands out as the cause. Try {larger}, "
        "or more --max-views.",
    )


def _levelled_off(trials: Sequence[Trial]) -> bool:
    return len(trials) > 1 and trials[-1].mean_margin - trials[-2].mean_margin < _SLIGHT_GAIN


@dataclass(frozen=True)
class _Probe:
    """What a few new views show of the best change, and of the same made stronger."""

    stronger_success: float
    gains: bool  # whether either moves the model towards the goal, beyond chance
    destroyed: float  # the share of views that keep almost nothing of the subject

    @classmethod
    @torch.no_grad()
    def of(cls, search: Search, factor: float, seed: int) -> Self:
        subject, results = search.subject, []
        stronger = torch.lerp(subject.original, search.best, factor).clamp(0, 1)
        for poses in PoseStream(subject.scene, seed, "probe").batches(_PROBE_VIEWS, 4):
            view = subject.view(poses)
            frame = view.frame(subject.original)
            shown = poses.develop(frame), view(search.best), view(stronger)
            margins = [search.goal.margin(search.surrogate(images)).amin(0) for images in shown]
            results.append(torch.stack([*margins, _resemblance(frame, shown[0])]))
        before, *after, resemblance = torch.cat(results, 1)
        gains = torch.stack(after) - before
        return cls(
            stronger_success=(after[1] > 0).float().mean().item(),
            gains=bool((gains.mean(1) > 2 * gains.std(1) / _PROBE_VIEWS**0.5).any()),
            destroyed=(resemblance < _UNRECOGNISABLE).float().mean().item(),
        )


def _resemblance(frame: Frame, images: Tensor) -> Tensor:
    """The correlation, over the subject, between each view and its geometry alone."""
    weight = torch.ones_like(images[:, :1]) if frame.coverage is None else frame.coverage
    total = weight.sum((2, 3), keepdim=True).clamp(min=1e-6)
    plain, developed = (
        ((x - (x * weight).sum((2, 3), keepdim=True) / total) * weight.floor()).flatten(1)
        for x in (frame.colour, images)
    )
    has_detail = plain.square().sum(1) > 3 * 0.05**2 * total.flatten()
    return functional.cosine_similarity(plain, developed).where(has_detail, 1)


def _weakest_range(by_parameter: Mapping[str, list[dict[str, Any]]]) -> str | None:
    gaps = []
    for name, bins in by_parameter.items():
        worst, *_, best = sorted(bins * 2, key=lambda found: found["adversariality"])
        gap = best["adversariality_interval"][0] - worst["adversariality_interval"][1]
        text = (
            f"success falls from {best['adversariality']:.0%} to {worst['adversariality']:.0%} "
            f"where {name} is {worst['low']:.3g} to {worst['high']:.3g}"
        )
        # Among dozens of parameters, one will often show a gap by luck.
        is_real = gap > 0.1 and _chance_of_spread(bins) * len(by_parameter) < _FALSE_BLAME
        if is_real and best["adversariality"] >= 0.8:
            gaps.append((gap, text))
    return max(gaps)[1] if gaps else None


def _chance_of_spread(bins: list[dict[str, Any]]) -> float:
    """That shares differ this much when the parameter does not matter: a chi-squared test."""
    shares = [(found["views"], found["adversariality"]) for found in bins]
    mean = sum(views * share for views, share in shares) / sum(views for views, _ in shares)
    spread = sum(views * (share - mean) ** 2 for views, share in shares)
    return float(chdtrc(len(bins) - 1, spread / (mean * (1 - mean))))
