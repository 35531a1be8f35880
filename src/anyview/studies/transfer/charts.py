"""The study's charts, drawn from its summary."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from anyview.studies.transfer.titles import titles_in
from anyview.studies.transfer.transformations import TRANSFORMATIONS

Row = Mapping[str, Any]

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#D55E00", "#0072B2", "#F0E442")
_CLEAN = "#BBBBBB"
_MARKERS = "os^Dv"
_STYLES: dict[str, Any] = {"direct": "-", "transfer": "--"}


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def short(name: str, most: int = 26) -> str:
    """A name that fits, and that Matplotlib will not read as mathematics."""
    if len(name) > most:
        name = f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"
    return name.replace("$", r"\$")


def accuracy_bars(summary: Row) -> Figure:
    """A panel for each eps, and in it a group of bars for each model."""
    rows = [row for row in summary["results"] if row["steps"]]
    colours, sizes = _colours(summary), _distinct(rows, "eps") or [None]
    names = _names(summary)
    bars = len(rows) / len(sizes) + 2 * len(names)
    figure = _figure(max(6.5, 0.5 * bars + 1), 3.2 * len(sizes) + 0.7)
    for eps, axes in zip(sizes, figure.subplots(len(sizes), squeeze=False)[:, 0], strict=True):
        place, centres = 0, []
        for clean in summary["clean"]:
            start, model = place, clean["model"]
            _bar(axes, place, clean["accuracy"], clean["accuracy_interval"], _CLEAN, "-")
            group = _where(rows, eps=eps, evaluated=model)
            for row in sorted(group, key=lambda row: row["source"] != model):
                place += 1
                style = "-" if row["source"] == model else "--"
                _bar(axes, place, row["accuracy"], _interval(row), colours[row["method"]], style)
                if style == "--" and len(names) > 2:
                    made_on = f"from {names[row['source']]}"
                    axes.text(place, 0.02, made_on, rotation=90, ha="center", size=7)
            centres.append((start + place) / 2)
            place += 2
        axes.set_xticks(centres, list(names.values()))
        title = "" if eps is None else f", eps {eps} ({rows[0]['norm']})"
        _share_axis(axes, f"{summary['images']} images{title}", "accuracy", top=1.1)
    keys = [Patch(fc=_CLEAN, label="clean")]
    keys += [Patch(fc=colours[method], label=method) for method in _distinct(rows, "method")]
    if any(row["source"] != row["evaluated"] for row in rows):
        keys += [Patch(fc="white", ec="black", ls=ls, label=n) for n, ls in _STYLES.items()]
    return _with_legend(figure, keys)


def accuracy_against_eps(summary: Row) -> Figure:
    """A panel for each model. Every line starts from its clean accuracy."""
    rows = sorted((r for r in summary["results"] if r["steps"]), key=lambda r: r["eps_value"])
    colours, names, sources = _colours(summary), _names(summary), _distinct(rows, "source")
    scale, unit = (255, "8-bit levels") if rows[0]["norm"] == "linf" else (1, "L2")
    figure = _figure(max(6.5, 4 * len(names)), 4)
    panels = figure.subplots(1, len(names), squeeze=False, sharey=True)[0]
    for clean, axes in zip(summary["clean"], panels, strict=True):
        for method in _distinct(rows, "method"):
            for number, source in enumerate(sources):
                line = _where(rows, method=method, source=source, evaluated=clean["model"])
                _line(
                    axes,
                    [0, *(row["eps_value"] * scale for row in line)],
                    [clean["accuracy"], *(row["accuracy"] for row in line)],
                    [clean["accuracy_interval"], *map(_interval, line)],
                    color=colours[method],
                    ls="-" if source == clean["model"] else "--",
                    marker=_MARKERS[number % len(_MARKERS)],
                )
        axes.set_xlabel(f"eps, in {unit}")
        _share_axis(axes, names[clean["model"]], "accuracy" if axes is panels[0] else "")
    keys = [Line2D([], [], color=colours[m], label=m) for m in _distinct(rows, "method")]
    if len(names) > 1:
        keys += [Line2D([], [], color="black", ls=ls, label=n) for n, ls in _STYLES.items()]
        keys += [
            Line2D([], [], color="black", ls="", marker=marker, label=f"made on {names[source]}")
            for source, marker in zip(sources, _MARKERS * len(sources), strict=False)
        ]
    return _with_legend(figure, keys)


def destruction_rates(summary: Row) -> Figure:
    """A row of panels for each model and eps, with one for each transformation."""
    rows, colours, names = summary["destruction"], _colours(summary), _names(summary)
    cases = list(dict.fromkeys((row["model"], row["eps"]) for row in rows))
    figure = _figure(12, 2.5 * len(cases) + 0.7)
    grid = figure.subplots(len(cases), len(TRANSFORMATIONS), squeeze=False, sharey=True)
    for (model, eps), panels in zip(cases, grid, strict=True):
        for transformation, axes in zip(TRANSFORMATIONS, panels, strict=True):
            here = _where(rows, model=model, eps=eps, transformation=transformation.name)
            for method in _distinct(here, "method"):
                line = [row for row in _where(here, method=method) if row["fooled"]]
                rates = [row["destruction_rate"] for row in line]
                intervals = [_interval(row, "destruction") for row in line]
                levels = [row["level"] for row in line]
                _line(axes, levels, rates, intervals, color=colours[method], marker="o")
            clean = {row["level"]: row["clean_accuracy"] for row in here}
            axes.plot(list(clean), list(clean.values()), color="grey", ls=":")
            axes.set(xticks=transformation.levels, xlabel=transformation.unit)
            axes.xaxis.set_inverted(transformation.levels[0] > transformation.levels[-1])
            label = f"destruction rate at {eps}\n{names[model]}" if axes is panels[0] else ""
            _share_axis(axes, transformation.name, label)
    keys = [
        Line2D([], [], color=colours[m], marker="o", label=m) for m in _distinct(rows, "method")
    ]
    keys.append(Line2D([], [], color="grey", ls=":", label="accuracy on the clean images"))
    return _with_legend(figure, keys)


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _with_legend(figure: Figure, keys: Sequence[Any]) -> Figure:
    columns = min(len(keys), int(figure.get_figwidth() / 1.25))
    if any(len(key.get_label()) > 16 for key in keys):
        columns = min(columns, int(figure.get_figwidth() / 2.2))
    figure.legend(handles=keys, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _bar(
    axes: Axes, place: int, value: float, interval: Sequence[float], colour: str, style: str
) -> None:
    axes.bar(place, value, 0.85, color=colour, edgecolor="black", linestyle=style, linewidth=1.3)
    axes.vlines(place, interval[0], interval[1], color="#444444", linewidth=1)
    axes.text(place, interval[1] + 0.015, f"{100 * value:.1f}", ha="center", size=8)


def _line(
    axes: Axes, x: list[float], y: list[float], intervals: list[Sequence[float]], **style: Any
) -> None:
    axes.plot(x, y, markersize=4, clip_on=False, **style)
    low, high = ([ends[side] for ends in intervals] for side in (0, 1))
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _share_axis(axes: Axes, title: str, label: str, top: float = 1.0) -> None:
    axes.set(ylim=(0, top), ylabel=label, axisbelow=True)
    axes.set_title(title, size=10)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#E5E5E5")
    axes.spines[["top", "right"]].set_visible(False)


def _names(summary: Row) -> dict[str, str]:
    """Short names, numbered if shortening leaves two alike."""
    names = {name: short(title) for name, title in titles_in(summary).items()}
    if len(set(names.values())) == len(names):
        return names
    return {model: f"{number}: {name}" for number, (model, name) in enumerate(names.items(), 1)}


def _colours(summary: Row) -> dict[str, str]:
    methods = _distinct([*summary["results"], *summary["destruction"]], "method")
    return {method: _COLOURS[index % len(_COLOURS)] for index, method in enumerate(methods)}


def _interval(row: Row, name: str = "accuracy") -> Sequence[float]:
    return row[f"{name}_low"], row[f"{name}_high"]


def _distinct(rows: Iterable[Row], column: str) -> list[Any]:
    return list(dict.fromkeys(row[column] for row in rows))


def _where(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]
