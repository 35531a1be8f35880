"""CSV files, read as spreadsheets save them and written so that spreadsheets run nothing."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyview.errors import InputError

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]
    fault: str = ""

    def __getitem__(self, column: str) -> str:
        """The cell without surrounding space; empty where an optional column is absent."""
        return self.cells.get(column, "")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    keep_faulty: bool = False,
) -> list[Row]:
    """The rows under the header that has the `required` columns, none of which may be blank.

    `aliases` maps other headings, in lower case, to the names of columns. With `keep_faulty`, a
    bad row is returned with its `fault`, so that the caller can go on with the others.
    """
    text = _read_text(path)
    try:
        for delimiter in _DELIMITERS:
            records = _records(text, delimiter)
            for _, (line, header) in zip(range(_MOST_TITLE_ROWS), records, strict=False):
                names = _column_names(header, aliases or {})
                if set(required) <= set(names):
                    wanted = [name for name in (*required, *optional) if name in names]
                    if repeated := [name for name in wanted if names.count(name) > 1]:
                        raise InputError(
                            f"{path}, line {line}: two columns are called {repeated[0]}. "
                            "Rename one."
                        )
                    rows = _rows(path, records, names, wanted, required)
                    if not keep_faulty and (bad := next((r for r in rows if r.fault), None)):
                        raise InputError(bad.fault)
                    return rows
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as CSV UTF-8.") from error
    raise InputError(
        f"{path} has no header row with the columns {' and '.join(required)}. "
        f"Add a first line such as: {','.join(required)}"
    )


def format_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """CSV text with every column that any row has, in order of first appearance."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    return buffer.getvalue()


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        if any(cells := [_plain_cell(cell) for cell in record]):
            yield reader.line_num, cells


def _plain_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def _column_names(header: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [re.sub(r"[\s_-]+", " ", cell).casefold() for cell in header]
    for index, name in enumerate(names):
        if name in aliases and aliases[name] not in names:
            names[index] = aliases[name]
    return names


def _rows(
    path: Path,
    records: Iterator[tuple[int, list[str]]],
    names: list[str],
    wanted: list[str],
    required: Sequence[str],
) -> list[Row]:
    rows = []
    for line, cells in records:
        kept = {name: cell for name, cell in zip(names, cells, strict=False) if name in wanted}
        fault = ""
        if any(cells[len(names) :]):
            fault = (
                f"{path}, line {line} has more cells than the header. "
                "Put double quotes around a value that contains the separator."
            )
        elif blank := [name for name in required if not kept.get(name)]:
            fault = f"{path}, line {line} has no {blank[0]}. Fill it in, or delete the line."
        rows.append(Row(line, kept, fault))
    if not rows:
        raise InputError(f"{path} has no rows under its header. Add at least one.")
    return rows
