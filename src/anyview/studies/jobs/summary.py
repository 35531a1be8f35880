"""The paper's tables: means and standard deviations over the jobs that are done."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from anyview.studies.jobs.ledger import BAD, DONE, FAILED, REPEAT, WAITING

Rows = Sequence[Mapping[str, Any]]


def summarise(rows: Rows) -> dict[str, Any]:
    done = _with_status(rows, DONE)
    counts = {status: len(_with_status(rows, status)) for status in (DONE, FAILED, WAITING)}
    kinds = sorted({row["kind"] for row in done})
    return {
        "kind": "study",
        **{name: _mean(done, name) for name in ("adversariality", "accuracy", "delta_e")},
        "reached": all(row["reached"] for row in rows if row["status"] != REPEAT),
        "gradient_views": sum(row["gradient_views"] for row in done),
        "optimise_seconds": round(sum(row["optimise_seconds"] for row in done), 3),
        **counts,
        "bad_rows": len(_with_status(rows, BAD)),
        "repeats": len(_with_status(rows, REPEAT)),
        "tables": {kind: _table([row for row in rows if row["kind"] == kind]) for kind in kinds},
    }


def table_rows(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rows of summary.csv."""
    return [
        {"kind": kind, "version": version, **table[version]}
        | {name: table[name] for name in ("jobs", "failed", "waiting")}
        for kind, table in summary["tables"].items()
        for version in ("original", "adversarial")
    ]


def _table(rows: Rows) -> dict[str, Any]:
    done, failed = _with_status(rows, DONE), _with_status(rows, FAILED)
    total = sum(row["adversariality"] for row in done)
    shares = ("accuracy", "adversariality")
    return {
        "jobs": len(done),
        "failed": len(failed),
        "waiting": len(_with_status(rows, WAITING)),
        "reached": sum(row["reached"] for row in done),
        "true_assumed": sum(row["true_assumed"] for row in done),
        "adversariality_with_failures_as_zero": total / (len(done) + len(failed)),
        "original": _spreads(done, shares, "original_") | {"delta_e_mean": 0, "delta_e_sd": 0},
        "adversarial": _spreads(done, (*shares, "delta_e")),
    }


def _spreads(rows: Rows, names: Sequence[str], prefix: str = "") -> dict[str, float | None]:
    figures = {}
    for name in names:
        values = [row[prefix + name] for row in rows]
        figures[f"{name}_mean"] = _mean(rows, prefix + name)
        figures[f"{name}_sd"] = statistics.stdev(values) if len(values) > 1 else None
    return figures


def _mean(rows: Rows, name: str) -> float | None:
    return statistics.fmean(row[name] for row in rows) if rows else None


def _with_status(rows: Rows, status: str) -> Rows:
    return [row for row in rows if row["status"] == status]
