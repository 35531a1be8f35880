"""CSV files, read as spreadsheets save them and written so that spreadsheets run nothing."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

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


class _Header(NamedTuple):
    delimiter: str
    line: int
    names: list[str]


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
    known = (*required, *optional)
    headers = [h for h in _first_records(text, aliases or {}) if set(required) <= set(h.names)]
    if not headers:
        raise InputError(
            f"{path} has no header row with the columns {' and '.join(required)}. "
            f"Add a first line such as: {','.join(required)}"
        )
    # A title may hold a column's name too, but not as many as the header does.
    delimiter, line, names = max(headers, key=lambda header: len({*known} & {*header.names}))
    wanted = [name for name in known if name in names]
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{path}, line {line}: two columns are called {repeated[0]}. Rename one.")
    try:
        below = (record for record in _records(text, delimiter) if record[0] > line)
        rows = _rows(path, below, names, wanted, required)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}). Save it as CSV UTF-8.") from error
    if not keep_faulty and (bad := next((row for row in rows if row.fault), None)):
        raise InputError(bad.fault)
    return rows


def class_cell(cell: str) -> str:
    """A spreadsheet may write the index 7 as 7.0 or 7,00. But 1,000 is left to be refused."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", cell)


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


def _first_records(text: str, aliases: Mapping[str, str]) -> Iterator[_Header]:
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):  # under the wrong delimiter, a quote may never close
            for line, cells in itertools.islice(_records(text, delimiter), _MOST_TITLE_ROWS):
                yield _Header(delimiter, line, _column_names(cells, aliases))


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
