"""One row of results.csv for each row of the study, kept up to date as jobs end."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anyview.classifier.labels import Labels
from anyview.errors import InputError
from anyview.files.runs import RESULT, read_json
from anyview.studies.jobs.order import Order
from anyview.studies.jobs.plan import Entry

DONE, FAILED, BAD, WAITING, REPEAT = "done", "failed", "bad row", "waiting", "repeat"
_COLUMNS = (
    *("file", "target", "target_name", "true", "kind", "status", "reached"),
    *("adversariality", "adversariality_low", "adversariality_high", "accuracy"),
    *("original_adversariality", "original_accuracy", "delta_e", "true_assumed"),
    *("eval_views", "gradient_views", "optimise_seconds", "seed", "folder", "place", "message"),
)
_COPIED = (
    *("reached", "adversariality", "accuracy", "delta_e", "true_assumed"),
    *("eval_views", "gradient_views", "optimise_seconds"),
)


class Ledger:
    def __init__(self, entries: Sequence[Entry], labels: Labels, out: Path) -> None:
        self.rows: list[dict[str, Any]] = []
        self._rows_by_key: dict[str, dict[str, Any]] = {}
        self._orders: list[Order] = []
        for entry in entries:
            self.rows.append(row := _blank_row(entry, labels, out))
            if entry.order is None:
                row.update(status=BAD, message=entry.fault)
            elif first := self._rows_by_key.get(entry.order.key):
                row.update(status=REPEAT, message=f"The same job as {first['place']}.")
            else:
                self._rows_by_key[entry.order.key] = row
                self._orders.append(entry.order)
                if (entry.order.folder / RESULT).is_file():
                    self.record(entry.order)

    @property
    def job_count(self) -> int:
        return len(self._orders)

    def waiting(self) -> list[Order]:
        """Orders for one input come together, so that it is read and baked once."""
        groups: dict[str, list[Order]] = {}
        for order in self._orders:
            if self._rows_by_key[order.key]["status"] == WAITING:
                groups.setdefault(order.content, []).append(order)
        return [order for group in groups.values() for order in group]

    def record(self, order: Order, error: str = "") -> dict[str, Any]:
        row = self._rows_by_key[order.key]
        if not error:
            try:
                row.update(_figures(read_json(order.folder / RESULT)), status=DONE)
            except InputError, KeyError:
                error = f"{order.folder / RESULT} is damaged. Delete it to do the job again."
        if error:
            row.update(status=FAILED, message=error)
        return row


def _blank_row(entry: Entry, labels: Labels, out: Path) -> dict[str, Any]:
    request, order = entry.request, entry.order
    row: dict[str, Any] = dict.fromkeys(_COLUMNS)
    row.update(file=request.file, kind=request.kind, place=request.place, status=WAITING)
    if order is None:
        given = {"target": request.target, "true": request.true}
        return row | {name: str(value) for name, value in given.items() if value is not None}
    return row | {
        "target": "untargeted" if order.target is None else order.target,
        "target_name": "untargeted" if order.target is None else labels.names[order.target],
        "true": _ranges(order.true),
        "seed": order.seed,
        "folder": order.folder.relative_to(out).as_posix(),
    }


def _figures(summary: dict[str, Any]) -> dict[str, Any]:
    low, high = summary["adversariality_interval"]
    return {
        **{name: summary[name] for name in _COPIED},
        "true": _ranges([found["index"] for found in summary["true"]]),
        "adversariality_low": low,
        "adversariality_high": high,
        "original_adversariality": summary["original"]["adversariality"],
        "original_accuracy": summary["original"]["accuracy"],
        "message": summary["shortfall"] and summary["shortfall"]["explanation"],
    }


def _ranges(indices: Sequence[int]) -> str:
    """Sorted indices as a `true` cell would give them: 33-37 427."""
    present = set(indices)
    firsts = [index for index in indices if index - 1 not in present]
    lasts = [index for index in indices if index + 1 not in present]
    return " ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
