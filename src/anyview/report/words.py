"""A run's figures as sentences, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any


def percent(figures: Mapping[str, Any], name: str) -> str:
    low, high = figures[f"{name}_interval"]
    return f"{figures[name]:.1%} ({low:.1%} to {high:.1%})"


def aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def class_names(classes: list[dict[str, Any]], most: int = 3) -> str:
    names = ", ".join(found["name"] for found in classes[:most])
    return names + (f" and {len(classes) - most} more" if len(classes) > most else "")


def headline(summary: Mapping[str, Any]) -> str:
    target, settings = summary["target"], summary["settings"]
    seen = target["name"] if target else f"something other than {class_names(summary['true'])}"
    views = f"{summary['adversariality']:.1%} of {summary['eval_views']} unseen views"
    distance = f"delta_e {summary['delta_e']:.2f}"
    if settings["budget"] is None and summary["reached"] and not summary.get("made_with"):
        return f"A change of {distance} is enough: {summary['model']} sees {seen} in {views}."
    return f"{summary['model']} sees {seen} in {views}, at {distance}."


def verdict(summary: Mapping[str, Any]) -> str:
    goal = f"the goal of {summary['settings']['goal']:.4g}"
    if summary["interrupted"]:
        return "Interrupted: this is the best result so far. Repeat the command to carry on."
    if summary["reached"]:
        return f"Reached {goal}."
    if summary["shortfall"]:
        return f"Fell short of {goal}. {summary['shortfall']['explanation']}"
    made_with = summary["made_with"]
    return (
        f"Below {goal}. It was made for {', '.join(made_with['models'])} under "
        f"{made_with['scene']}, so this says nothing of an attack made for other conditions."
    )


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    original = summary["original"]
    views = original.get("views", summary["eval_views"])  # which 0.1.0 did not store
    heading = "original" + f", first {views} views" * (views < summary["eval_views"])
    lines = [headline(summary), verdict(summary), "", f"{'':16}{heading:27}adversarial"]
    lines += [
        f"{name:16}{percent(original, name):27}{percent(summary, name)}"
        for name in ("adversariality", "accuracy", "other")
    ]
    lines += ["", f"CIEDE2000 {summary['ciede2000']:.2f}, SSIM {summary['ssim']:.3f}."]
    if printer := summary.get("printer"):
        lines.append(
            f"Only colours that {printer['name']} can print are used. For the original alone, "
            f"that costs delta_e {printer['delta_e']:.2f}."
        )
    if len(summary["models"]) > 1:
        lines += [f"{m['name']}: {percent(m, 'adversariality')}" for m in summary["models"]]
    if others := summary["off_target"]:
        listed = ", ".join(f"{found['name']} {found['share']:.1%}" for found in others)
        lines.append(f"Commonest {'other' if summary['target'] else 'wrong'} classes: {listed}.")
    if "ordinary_prediction" in summary:
        name = summary["ordinary_prediction"]["name"]
        lines.append(f"Under the model's ordinary preprocessing the saved file is: {name}.")
    if not summary.get("made_with"):
        if summary["settings"]["budget"] is None:
            trials = sorted(summary["trials"], key=lambda trial: trial["delta_e"])
            tried = ", ".join(f"{t['wins'] / t['views']:.0%} at {t['delta_e']:.2f}" for t in trials)
            ceiling = summary["settings"]["ceiling"]
            lines.append(f"Validation success against delta_e (ceiling {ceiling:g}): {tried}.")
        views, seconds = summary["gradient_views"], summary["optimise_seconds"]
        lines.append(f"Optimised on {views} gradient views in {seconds:.1f} s.")
    return lines + summary["notes"]
