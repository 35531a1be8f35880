"""The report page of an image, patch or object run."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from anyview.geometry.mesh import Mesh
from anyview.report import words
from anyview.report.comparison import Comparison
from anyview.report.curves import parameter_charts, search_charts
from anyview.report.pages import render
from anyview.report.turntable import Turntable
from anyview.subject.base import Exhibit

# The page gives these places of their own.
_SHOWN_ELSEWHERE = ("scene", "scene_name", "target", "true")


def run_page(summary: Mapping[str, Any], exhibit: Exhibit, samples: Tensor) -> str:
    """`samples` is uint8 [2, views, 3, H, W]: the original's views, then the adversarial's."""
    settings, turntable = summary["settings"], None
    if isinstance(exhibit.adversarial, Mesh):
        turntable = Turntable.of(exhibit.original, exhibit.adversarial, settings["scene"][0])
        comparison = turntable.textures
    else:
        comparison = Comparison.of_pixels(exhibit.original, exhibit.adversarial)
    return render(
        "run.html",
        run=summary,
        headline=words.headline(summary),
        verdict=words.verdict(summary),
        true_names=words.class_names(summary["true"]),
        comparison=comparison,
        turntable=turntable,
        samples=list(zip(summary["samples"], *samples, strict=True)),
        search_charts=search_charts(summary),
        parameter_charts=parameter_charts(summary),
        settings={key: value for key, value in settings.items() if key not in _SHOWN_ELSEWHERE},
        stages=[(stage["stage"], _ranges(stage)) for stage in settings["scene"]],
    )


def _ranges(stage: Mapping[str, Any]) -> dict[str, Any]:
    def spelt(value: Any) -> Any:
        match value:
            case [int() | float() as low, int() | float() as high]:
                return low if low == high else f"{low:g} to {high:g}"
        return value

    return {name.replace("_", " "): spelt(v) for name, v in stage.items() if name != "stage"}
