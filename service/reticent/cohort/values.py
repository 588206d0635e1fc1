"""From a table's cells, or a request's fields, to one float per patient and feature."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.features import Column
from reticent.cohort.numbers import marks_in, parse_number
from reticent.cohort.tables import Cell, Table
from reticent.cohort.text import as_text, fold
from reticent.errors import DataError, PatientError, Problem, shortened

MOST_PROBLEMS = 20


def values_from_table(table: Table, columns: Sequence[Column], decimal: str | None) -> Floats:
    """Return values (n, d), or raise ``DataError`` with the row and column of each bad cell."""
    table.require(column.name for column in columns)
    distinct = [set(table.cells(column.name)) for column in columns]
    marks = [
        marks_in(c for c in cells if not _is_missing(column, c))
        if column.type == "numeric"
        else Counter()
        for column, cells in zip(columns, distinct, strict=True)
    ]
    everywhere = set().union(*marks)
    table_mark = everywhere.pop() if len(everywhere) == 1 else None
    values = np.empty((len(table), len(columns)))
    problems: list[tuple[int, str]] = []
    for position, column in enumerate(columns):
        own = marks[position]
        mark = decimal or (max(".,", key=own.__getitem__) if own else table_mark)
        read: dict[Cell, float] = {}
        refused: dict[Cell, str] = {}
        for cell in distinct[position]:
            try:
                read[cell] = _read_cell(column, cell, mark, table.semicolons)
            except ValueError as error:
                refused[cell] = str(error)
        cells = table.cells(column.name)
        if not refused:
            values[:, position] = [read[cell] for cell in cells]
            continue
        rows = [row for row, cell in enumerate(cells) if cell in refused]
        more = f" ({len(rows) - 1} more in this column)" if len(rows) > 1 else ""
        place = table.place(rows[0], column.name)
        problems.append((rows[0], f"{place}: {refused[cells[rows[0]]]}{more}."))
    if problems:
        raise DataError("\n".join(message for _, message in sorted(problems)[:MOST_PROBLEMS]))
    return values


def _is_missing(column: Column, cell: Cell) -> bool:
    return isinstance(cell, str) and column.means_missing(cell)


def _read_cell(column: Column, cell: Cell, mark: str | None, semicolons: bool) -> float:
    if column.type == "categorical":
        return column.category(as_text(cell))
    if _is_missing(column, cell):
        return math.nan
    return column.number(parse_number(cell, mark, semicolons=semicolons))


class PatientReader:
    """Reads patients given as mappings of feature name to value, as JSON and Python have them."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._positions = {column.name: position for position, column in enumerate(columns)}
        self._folded = {fold(name): position for name, position in self._positions.items()}
        self._readers: list[Callable[[Column, Any], float]] = [
            _read_number if column.type == "numeric" else _read_category for column in columns
        ]

    def read(self, patients: Sequence[Mapping[str, Any]]) -> Floats:
        """Return values (n, d), or raise ``PatientError`` naming each patient and field."""
        rows = []
        problems: list[Problem] = []
        for patient, fields in enumerate(patients):
            row = [math.nan] * len(self._columns)
            for name, value in fields.items():
                try:
                    position = self._positions.get(name)
                    if position is None:
                        position = self._respelt(str(name), fields)
                    if value is not None:
                        row[position] = self._readers[position](self._columns[position], value)
                except ValueError as error:
                    problems.append(Problem(patient, shortened(str(name)), str(error)))
                    if len(problems) == MOST_PROBLEMS:
                        raise PatientError(problems) from None
            rows.append(row)
        if problems:
            raise PatientError(problems)
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self._columns))

    def _respelt(self, name: str, fields: Mapping[str, Any]) -> int:
        folded = fold(name)
        if folded not in self._folded:
            raise ValueError("the model has no such feature")
        # Compared without the cost of folding: this runs for every field of every such patient.
        own = self._columns[self._folded[folded]].name
        plain = name.strip().lower()
        if own in fields or sum(str(other).strip().lower() == plain for other in fields) > 1:
            raise ValueError("this feature is given twice")
        return self._folded[folded]


def _read_number(column: Column, value: Any) -> float:
    if type(value) not in (float, int) and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ValueError("expected a number, or null if it is missing")
    try:
        return column.number(float(value))
    except OverflowError:
        raise ValueError("expected a finite number") from None


def _read_category(column: Column, value: Any) -> float:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        raise ValueError("expected a category, or null if it is missing")
    return column.category(as_text(value))
