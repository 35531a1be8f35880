"""A study's figures as sentences and table cells, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

HEADINGS = ("accuracy", "s.d.", "adversariality", "s.d.", "delta_e", "s.d.")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def cells(figures: Mapping[str, Any]) -> list[str]:
    forms = {"accuracy": ".1%", "adversariality": ".1%", "delta_e": ".2f"}
    return [
        "-" if (value := figures[f"{name}_{part}"]) is None else format(value, form)
        for name, form in forms.items()
        for part in ("mean", "sd")
    ]


def headline(summary: Mapping[str, Any]) -> str:
    parts = [
        f"{table['adversarial']['adversariality_mean']:.1%} over "
        f"{counted(table['jobs'], f'{kind} job')}, at delta_e "
        f"{table['adversarial']['delta_e_mean']:.2f}"
        for kind, table in summary["tables"].items()
    ]
    return f"Mean adversariality is {', and '.join(parts)}." if parts else "No job is done yet."


def tally(summary: Mapping[str, Any]) -> str:
    parts = [f"{counted(summary['done'], 'job')} done"]
    parts += [f"{summary[name]} {name}" for name in ("failed", "waiting") if summary[name]]
    for name, noun in {"bad_rows": "bad row", "repeats": "repeated row"}.items():
        parts += [f"{counted(summary[name], noun)} left out"] if summary[name] else []
    unfinished = summary["failed"] or summary["waiting"]
    return ", ".join(parts) + (". Repeat the command to do the rest." if unfinished else ".")


def remarks(table: Mapping[str, Any]) -> list[str]:
    lines = [f"{table['reached']} of {table['jobs']} reached the goal."]
    if table["failed"]:
        lines.append(
            f"The means leave out {counted(table['failed'], 'failed job')}. With each as 0%, "
            f"adversariality is {table['adversariality_with_failures_as_zero']:.1%}."
        )
    if table["true_assumed"]:
        lines.append(
            f"In {counted(table['true_assumed'], 'job')} the true class was assumed to be the "
            "original's commonest prediction."
        )
    return lines


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    lines = [tally(summary)]
    for kind, table in summary["tables"].items():
        grid = [[counted(table["jobs"], kind), *HEADINGS]]
        grid += [[version, *cells(table[version])] for version in ("original", "adversarial")]
        widths = [max(6, len(heading)) + 2 for heading in HEADINGS]
        lines.append("")
        for name, *values in grid:
            lines.append(name.ljust(13) + "".join(map(str.rjust, values, widths, strict=True)))
        lines += remarks(table)
    return lines + summary["notes"]
