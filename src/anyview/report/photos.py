"""Scored photographs in words, for the terminal and the report page."""

from collections.abc import Mapping
from typing import Any

from anyview.printing.scores import WHOLE
from anyview.report.pages import render
from anyview.report.words import aligned, percent


def photos_page(summary: Mapping[str, Any], contact_sheet: bytes) -> str:
    return render(
        "photos.html",
        summary=summary,
        headline=_headline(summary),
        columns=_columns(summary),
        rows=[(_row_name(summary, row), row) for row in summary["table"]],
        destruction=_destruction(summary),
        contact_sheet=contact_sheet,
    )


def photos_lines(summary: Mapping[str, Any]) -> list[str]:
    columns = _columns(summary)
    if any(row["attack"] for row in summary["table"]):
        columns["destruction_rate"] = "destroyed"
    cells = [["", "pictures", *columns.values()]] + [
        [_row_name(summary, row), str(row["pictures"])]
        + ["" if row[name] is None else percent(row, name) for name in columns]
        for row in summary["table"]
    ]
    lines = [_headline(summary), "", *aligned(cells)]
    lines += ["", *filter(None, [_destruction(summary)])]
    if wrong := summary["wrong_classes"]:
        listed = ", ".join(f"{found['name']} {found['share']:.1%}" for found in wrong)
        lines.append(f"Commonest wrong classes: {listed}.")
    lines.append(f"Used {summary['photographs_used']} of {summary['photographs']} photographs.")
    for each in summary["unusable"]:
        part = f", {each['side']} {each['pair']}" if each["side"] else ""
        lines.append(f"Not used: {each['photo']}{part}: {each['reason']}.")
    return lines + summary["notes"]


def _headline(summary: Mapping[str, Any]) -> str:
    verb = "sees the target" if summary["targeted"] else "is wrong"
    if target := summary.get("target"):
        verb = f"sees {target['name']}"
    things = "photograph" if summary["side"] == WHOLE else "photographed picture"
    things += "s" * (summary["pictures"] != 1)
    share = f"{summary['adversariality']:.1%}"
    return f"{summary['model']} {verb} in {share} of {summary['pictures']} {things}."


def _columns(summary: Mapping[str, Any]) -> dict[str, str]:
    if summary["accuracy"] is None:
        return {"adversariality": "target", "other": "other"}
    if summary["targeted"]:
        return {"adversariality": "target", "other": "other", "accuracy": "correct"}
    return {"adversariality": "wrong", "accuracy": "correct"}


def _row_name(summary: Mapping[str, Any], row: Mapping[str, Any]) -> str:
    several = any(other["model"] != row["model"] for other in summary["table"])
    return (row["attack"] or row["side"]) + several * f", seen by {row['model']}"


def _destruction(summary: Mapping[str, Any]) -> str:
    if summary["side"] == WHOLE or summary["accuracy"] is None:
        return ""
    if summary["destruction_rate"] is None:
        return (
            "There is no destruction rate: no pair in these photographs is right as a clean file "
            "and wrong as an adversarial one."
        )
    return (
        f"Destruction rate: {percent(summary, 'destruction_rate')} of the "
        f"{summary['fooled_as_file']} pictures that fool the model as files are right again."
    )
