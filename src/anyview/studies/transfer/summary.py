"""A finished tally as the content of result.json, and that as sentences."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from anyview.report.words import aligned, percent
from anyview.studies.transfer import accuracy, checks, destruction, saved
from anyview.studies.transfer.study import Study
from anyview.studies.transfer.tally import Tally
from anyview.studies.transfer.titles import titles_in


def summarise(study: Study, tally: Tally) -> dict[str, Any]:
    """The top-level figures are those of the most successful attack on the first model."""
    rows = list(accuracy.rows(study, tally))
    if study.save_images:
        for folder, _, key in saved.sets(study):
            for row in rows:
                row |= {"folder": folder} if key.items() <= row.items() else {}
    first = study.models[0].name
    best = max(
        (row for row in rows if row["evaluated"] == first),
        key=lambda row: (row["adversariality"], row["source"] == first, -row["eps_value"]),
    )
    findings, statuses = checks.conclude(study, tally)
    notes = [f"{m.title}: {note}" for m in study.models for note in m.classifier.notes]
    notes += [
        f"{model.title} is random, so each step averages the gradient over "
        f"{study.views_for(model)} draws (--views), and each figure uses one fresh draw an image."
        for model in study.sources
        if model.classifier.stochastic
    ]
    notes += [
        f"{model.title}: The logits are large enough to saturate float32 cross-entropy, so every "
        "method uses the exact gradient."
        for model in study.sources
        if tally["inflated", model.name] and tally["gradient views",]
    ]
    notes += [
        f"{model.title}: {attack} uses float32 cross-entropy, as published figures do. Without "
        f"its rounding, one step would fool {lost} more of the {tally.images} images."
        for model in study.sources
        for attack in study.attacks
        if (lost := tally["lost to rounding", repr(attack.plan), model.name])
    ]
    return {
        "findings": findings,
        "kind": "attack",
        "headline": {name: best[name] for name in ("method", "eps", "source", "evaluated")},
        "adversariality": best["adversariality"],
        "adversariality_interval": [best["adversariality_low"], best["adversariality_high"]],
        "accuracy": best["accuracy"],
        "accuracy_interval": [best["accuracy_low"], best["accuracy_high"]],
        "delta_e": best["delta_e"],
        "reached": best["adversariality"] >= study.goal,
        "gradient_views": tally["gradient views",],
        "optimise_seconds": tally["seconds",],
        "data": study.sample.data.name,
        "images": tally.images,
        "class_count": len(study.labels),
        "notes": study.notes + notes,
        "checks": statuses,
        "clean": list(accuracy.clean(study, tally)),
        "results": rows,
        "worst_case": list(accuracy.worst_case(study, tally)),
        "destruction": list(destruction.rows(study, tally)),
        "settings": study.settings() | {"device": str(study.device)},
    }


def headline(summary: Mapping[str, Any]) -> str:
    best, defence = summary["headline"], summary["settings"]["defence"]
    titles = titles_in(summary)
    model = titles[best["evaluated"]] + (f" behind {defence}" if defence else "")
    figure = f"{percent(summary, 'accuracy')} of {summary['images']} images"
    if not summary["gradient_views"]:
        return f"{model} gets {figure} right."
    made_on = "" if best["source"] == best["evaluated"] else f" made on {titles[best['source']]}"
    return (
        f"Under {best['method']} at {best['eps']}{made_on}, {model} gets {figure} right, against "
        f"{summary['clean'][0]['accuracy']:.1%} when clean."
    )


def table(summary: Mapping[str, Any]) -> list[list[str]]:
    """Clean and attacked accuracy as text, with a heading row first."""
    top_5, targeted = summary["class_count"] > 5, any(r["targeted"] for r in summary["results"])
    lines = [["evaluated", "method", "eps", "made on", "accuracy (95% interval)"]]
    lines[0] += ["top-5"] * top_5 + ["on target"] * targeted
    titles = titles_in(summary)
    for clean in summary["clean"]:
        model = clean["model"]
        lines.append([titles[model], "clean", "", "", percent(clean, "accuracy")])
        lines[-1] += [f"{clean['top5_accuracy']:.1%}"] * top_5 + [""] * targeted
        rows = [row for row in summary["results"] if row["evaluated"] == model and row["steps"]]
        for row in sorted(rows, key=lambda row: row["source"] != model):
            source = "itself" if row["source"] == model else titles[row["source"]]
            figure = "{accuracy:.1%} ({accuracy_low:.1%} to {accuracy_high:.1%})".format(**row)
            lines.append(["", row["method"], row["eps"], source, figure])
            lines[-1] += [f"{row['top5_accuracy']:.1%}"] * top_5
            lines[-1] += [f"{row['adversariality']:.1%}" if row["targeted"] else ""] * targeted
    return lines


def verdict(summary: Mapping[str, Any]) -> str:
    statuses = list(summary["checks"].values())
    if summary["findings"]:
        return "Do not read these figures as robustness:"
    if not summary["gradient_views"]:
        return "No attack was made."
    return f"No sign of a broken attack in the {statuses.count('passed')} checks that apply."


def _destruction_table(summary: Mapping[str, Any]) -> list[list[str]]:
    rates: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in summary["destruction"]:
        attack = titles_in(summary)[row["model"]], row["method"], row["eps"]
        rates[attack][row["transformation"]].append(row["destruction_rate"])
    names = list(next(iter(rates.values())))
    return [["model", "method", "eps", *names]] + [
        [
            *attack,
            *("none fooled" if None in each else f"{fmean(each):.1%}" for each in by.values()),
        ]
        for attack, by in rates.items()
    ]


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    findings = [f"- {finding['message']}" for finding in summary["findings"]]
    lines = [verdict(summary), *findings, "", headline(summary), "", *aligned(table(summary)), ""]
    if summary["destruction"]:
        lines.append("Destruction rate, averaged over the levels in destruction.csv:")
        lines += [*aligned(_destruction_table(summary)), ""]
    if views := summary["gradient_views"]:
        lines.append(f"Optimised on {views} gradient views in {summary['optimise_seconds']:.1f} s.")
    return lines + summary["notes"]
