"""Reading patients who are given as fields, as JSON and the records have them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from reticent.arrays import Floats
from reticent.errors import MOST_PROBLEMS, PatientError, Problem, shortened
from reticent.schemas.features import Column
from reticent.tables.numbers import readings
from reticent.text import as_text, fold


class PatientReader:
    """Reads patients given as mappings of feature name to value, as JSON and Python have them."""

    def __init__(self, columns: Sequence[Column], ignored: Iterable[str] = ()) -> None:
        """Fields that are ``ignored`` are accepted, and not read."""
        self._columns, self._ignored = columns, set(map(fold, ignored))
        self._positions = {column.name: position for position, column in enumerate(columns)}
        self._folded = {fold(name): position for name, position in self._positions.items()}
        self._readers: list[Callable[[Column, Any], float]] = [
            _read_number if column.type == "numeric" else _read_category for column in columns
        ]
        self._plain = {
            column.name: (position, *limits)
            for position, column in enumerate(columns)
            if (limits := column.plain_range)
        }

    def read(self, patients: Sequence[Mapping[str, Any]]) -> Floats:
        """Return values (n, d), or raise ``PatientError`` naming each patient and field."""
        rows = []
        problems: list[Problem] = []
        for patient, fields in enumerate(patients):
            row = [math.nan] * len(self._columns)
            for name, value in fields.items():
                plain = self._plain.get(name)  # most values, at a fraction of the cost
                if plain and type(value) in (int, float) and plain[1] <= value <= plain[2]:
                    row[plain[0]] = value
                    continue
                try:
                    position = self._positions.get(name)
                    if position is None and self._ignored and fold(str(name)) in self._ignored:
                        continue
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
    if isinstance(value, str) and (limit := column.without_bound(value.strip())) != value.strip():
        value = readings(limit).get(".") if "," not in limit else None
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
