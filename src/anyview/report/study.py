"""The report page of a study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from torch import Tensor

from anyview.report import study_words
from anyview.report.pages import picture_uri, render

_WORST_JOBS = 4
_VIEWS_SHOWN = 4
_BINS = 10

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Histogram:
    title: str
    tone: str
    counts: list[int]
    edges: list[str]


def study_page(
    summary: Mapping[str, Any], rows: Sequence[Row], samples: Callable[[Row], Tensor | None]
) -> str:
    """`samples` gives a job's saved views, [2, views, 3, H, W], and is asked only for a few."""
    sections = []
    for kind, table in summary["tables"].items():
        done = [row for row in rows if row["kind"] == kind and row["status"] == "done"]
        worst = sorted(done, key=lambda row: (row["adversariality"], -row["delta_e"]))
        sections.append(
            {
                "kind": kind,
                "table": table,
                "histograms": _histograms(done),
                "inputs": _by_input(done),
                "worst": [(row, _sheet(samples(row))) for row in worst[:_WORST_JOBS]],
            }
        )
    return render(
        "study.html",
        study=summary,
        rows=rows,
        sections=sections,
        settings={kind: _settings_for(kind, summary["settings"]) for kind in summary["tables"]},
        words=study_words,
        link=lambda row: quote(f"{row['folder']}/report.html"),
    )


def _histograms(rows: Sequence[Row]) -> list[Histogram]:
    def histogram(name: str, tone: str, top: float, form: str) -> Histogram:
        # Rounded, so that 30% falls in the bin that starts at 30%.
        places = np.round([row[name] / top * _BINS for row in rows], 6)
        counts, _ = np.histogram(places, _BINS, (0, _BINS))
        edges = [format(edge, form) for edge in np.linspace(0, top, _BINS + 1)]
        return Histogram(name, tone, counts.tolist(), edges)

    largest = max(1.0, float(np.ceil(max(row["delta_e"] for row in rows))))
    return [
        histogram("adversariality", "adversarial", 1, ".0%"),
        histogram("delta_e", "other", largest, ".3g"),
    ]


def _by_input(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each file's means, weakest first. Empty where no file has several jobs."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["file"], []).append(row)
    names = ("original_accuracy", "accuracy", "adversariality", "delta_e")
    means = [
        {"file": file, "jobs": len(group)} | {n: np.mean([row[n] for row in group]) for n in names}
        for file, group in groups.items()
    ]
    return sorted(means, key=lambda mean: mean["adversariality"]) if len(means) < len(rows) else []


def _sheet(samples: Tensor | None) -> str | None:
    if samples is None:
        return None
    return picture_uri(torch.cat([torch.cat(list(side[:_VIEWS_SHOWN]), 2) for side in samples], 1))


def _settings_for(kind: str, shared: Mapping[str, Any]) -> dict[str, Any]:
    by_kind = {name: value for name, value in shared.items() if isinstance(value, dict)}
    return {name: value[kind] for name, value in by_kind.items() if kind in value}
