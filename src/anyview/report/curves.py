"""The charts of a run, laid out for `templates/chart.html`: Matplotlib is too slow to import."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from anyview.evaluation.shares import wilson

_MOST_TICK_GAPS = 4.5


class Point(NamedTuple):
    x: float
    y: float
    remark: str = ""
    interval: Sequence[float] | None = None


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    @classmethod
    def spanning(cls, *values: float) -> Self:
        low, high = min(values), max(values)
        if math.isclose(low, high, abs_tol=1e-9):
            low, high = low - (abs(low) or 1), high + (abs(high) or 1)
        least_step = (high - low) / _MOST_TICK_GAPS
        unit = 10.0 ** math.floor(math.log10(least_step))
        step = next(
            unit * multiple for multiple in (1, 2, 5, 10, 20) if unit * multiple >= least_step
        )
        marks = (step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))
        return cls(low, high, [(mark, f"{mark:g}") for mark in marks])

    def place(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


_SHARES = Axis(0, 1, [(quarter / 4, f"{quarter / 4:.0%}") for quarter in range(5)])


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    points: list[Point]
    x: Axis
    y: Axis = _SHARES
    rule: tuple[float, str] | None = None  # a dashed level, and its name


def search_charts(summary: Mapping[str, Any]) -> list[Chart]:
    """How the optimisation went. A run stopped at once has nothing to show."""
    goal = summary["settings"]["goal"], "goal"
    charts = []
    if curve := summary["curve"]:
        views = Axis.spanning(0, curve[-1]["gradient_views"])
        success = [Point(step["gradient_views"], step["success"]) for step in curve]
        charts.append(Chart("Training success", "gradient views", success, views, rule=goal))
        # An overflowing model's margins are NaN or infinite, and None once they have been saved.
        margins = [
            Point(step["gradient_views"], step["margin"])
            for step in curve
            if step["margin"] is not None and math.isfinite(step["margin"])
        ]
        logits = Axis.spanning(0, *(1.1 * point.y for point in margins))
        charts.append(
            Chart("Training margin", "gradient views", margins, views, logits, (0, "wins"))
        )
    if trials := sorted(summary["trials"], key=lambda trial: trial["delta_e"]):
        points = [
            Point(
                trial["delta_e"],
                trial["wins"] / trial["views"],
                f"{trial['wins']} of {trial['views']} views at delta_e {trial['delta_e']:.2f}",
                wilson(trial["wins"], trial["views"]),
            )
            for trial in trials
        ]
        distances = Axis.spanning(0, 1.1 * points[-1].x)
        charts.append(Chart("Validation success", "delta_e", points, distances, rule=goal))
    return charts


def parameter_charts(summary: Mapping[str, Any]) -> list[Chart]:
    charts = []
    for name, bins in summary["by_parameter"].items():
        points = [
            Point(
                (part["low"] + part["high"]) / 2,
                part["adversariality"],
                f"{part['adversariality']:.1%} of {part['views']} views "
                f"from {part['low']:.3g} to {part['high']:.3g}",
                part["adversariality_interval"],
            )
            for part in bins
        ]
        charts.append(Chart(name, "", points, Axis.spanning(bins[0]["low"], bins[-1]["high"])))
    return charts
