"""A model's inputs: the one way from a request, a table or a record to its values, and back."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from numbers import Real
from typing import Any

import numpy as np

from reticent.arrays import UNAVAILABLE, Floats
from reticent.cohort.inputs.dating import clock_of
from reticent.cohort.inputs.histories import Earlier, Histories
from reticent.cohort.inputs.tables import TableReader
from reticent.errors import MOST_PROBLEMS, PatientError, Problem, shortened
from reticent.schemas.features import UNSEEN, Column
from reticent.schemas.history import MOST_VISITS
from reticent.schemas.times import now
from reticent.study.schema import Study
from reticent.tables.numbers import readings
from reticent.text import as_text, fold

Fields = Mapping[str, Any]

FUTURE_VISIT = "expected a time no later than the patient's as_of, which by default is now"
_NO_RANGE = 0, 1.0, 0.0


@dataclass(frozen=True)
class Inputs:
    """Values (n, d) are what a predictor takes. Its encoder turns them into the classifiers' row.

    Nothing else builds values from what a caller sent, or a record from values.
    """

    columns: Sequence[Column]
    """What a caller may send."""
    other_columns: Sequence[str]
    """The training table's columns that are no inputs."""
    unused: Sequence[str]
    study: Study

    @cached_property
    def tables(self) -> TableReader:
        return TableReader(self.columns, self.other_columns, self.unused, self.study)

    def read(self, patients: Sequence[Fields]) -> Floats:
        """Check a request's patients, or raise ``PatientError``."""
        return self._reader.read(patients)

    def read_one(self, fields: Fields, context: Fields | None) -> Floats:
        """Return (1, d) for a chart or record, whose context names the gaps that are no blanks."""
        values, unavailable = self.read([fields]), (context or {}).get("unavailable", ())
        values[0, [column.name in unavailable for column in self.columns]] = UNAVAILABLE
        return values

    def to_records(self, values: Floats) -> list[dict[str, Any]]:
        """Spell out the values as the model read them. NaN becomes null in JSON."""
        rows = values.tolist()
        for position, spelt in self._spellings:
            for row in rows:
                row[position] = spelt.get(row[position], math.nan)
        return list(map(dict, map(zip, repeat(self._names), rows)))

    def from_records(self, cells: Sequence[Floats | list[str | None]]) -> Floats:
        """Undo ``to_records``, from each input's numbers or texts. Nothing is checked again."""
        values = np.empty((len(cells[0]), len(self.columns)))
        for position, (column, own) in enumerate(zip(self.columns, cells, strict=True)):
            if column.categories:
                codes = {text: column.category(text) for text in set(own) if text is not None}
                values[:, position] = np.array(list(map(codes.get, own)), dtype=np.float64)
            else:
                values[:, position] = own
        return values

    def read_histories(
        self,
        values: Floats,
        as_of: Sequence[datetime | None],
        visits: Sequence[Sequence[tuple[datetime, Fields]] | None],
        read: Callable[[Sequence[Fields]], Floats] | None = None,
    ) -> Histories:
        """Check each patient's earlier visits, in any order, or raise ``PatientError``.

        None is now in ``as_of``, and an unknown history in ``visits``. The visits' fields are
        ``read`` as a request's by default.
        """
        clock, places, years, fields = clock_of(self.study), [], [], []
        for patient, (moment, given) in enumerate(zip(as_of, visits, strict=True)):
            current = clock(moment or now()) if given else 0.0
            for visit, (time, measured) in enumerate(given or ()):
                places.append((patient, visit))
                years.append(current - clock(time))
                fields.append(measured)
        problems = [Problem(n, "as_of", FUTURE_VISIT) for n, ago in enumerate(years) if ago < 0]
        try:
            earlier = Earlier(np.array(years), (read or self.read)(fields))
        except PatientError as error:
            problems += error.problems
        if problems:
            first = sorted(problems, key=lambda problem: problem.patient)[:MOST_PROBLEMS]
            raise PatientError(
                [
                    Problem(places[p.patient][0], p.field, p.message, places[p.patient][1])
                    for p in first
                ]
            )
        return _histories(values, visits, earlier)

    def histories_to_records(self, histories: Histories) -> list[list[dict[str, Any]] | None]:
        """Spell out each row's earlier visits, oldest first, with the features that they have."""
        spelt: dict[int, dict[str, Any]] = {}  # a table's rows share their visits
        records: list[list[dict[str, Any]] | None] = []
        for row, start in enumerate(histories.starts.tolist()):
            if (earlier := histories.of_row(row)) is None:
                records.append(None)
                continue
            visits = []
            for place, years in enumerate(earlier.years_before.tolist(), start):
                if place not in spelt:
                    spelt[place] = self._measured(histories.visits[place].tolist())
                visits.append({"years_before": years, "features": spelt[place]})
            records.append(visits)
        return records

    def histories_from_records(
        self,
        values: Floats,
        recorded: Sequence[Sequence[Fields] | None],
        contexts: Sequence[Fields | None],
    ) -> Histories:
        """Undo ``histories_to_records``, which another version of the model may have done.

        As in training, an earlier value that this model cannot read is a gap. A context names the
        features whose values were ``carried`` forward to the visit.
        """
        visits = [visit for history in recorded for visit in history or ()]
        earlier, current = np.empty((len(visits), len(self.columns))), values.copy()
        carried = [(context or {}).get("carried", ()) for context in contexts]
        for position, column in enumerate(self.columns):
            cells = [visit["features"].get(column.name) for visit in visits]
            read = {cell: _value_or_gap(column, cell) for cell in set(cells)}
            earlier[:, position] = [read[cell] for cell in cells]
            current[[column.name in names for names in carried], position] = np.nan
        years = np.array([visit["years_before"] for visit in visits], dtype=np.float64)
        return _histories(current, recorded, Earlier(years, earlier))

    def _measured(self, values: list[float]) -> dict[str, Any]:
        """Of more than two categories no model reads the history, and one day's mean would lie."""
        pairs = zip(self._names, values, strict=True)
        fields: dict[str, Any] = {name: value for name, value in pairs if not math.isnan(value)}
        for column in self._categorical:
            if (value := fields.pop(column.name, math.nan)) in (0, 1) and len(
                column.categories
            ) <= 2:
                fields[column.name] = column.spelt(value)
        return fields

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _categorical(self) -> list[Column]:
        return [column for column in self.columns if column.categories]

    @cached_property
    def _spellings(self) -> list[tuple[int, dict[float, float | str]]]:
        """Each categorical column's position, and what its values stand for."""
        return [
            (position, {n: column.spelt(n) for n in (UNSEEN, *range(len(column.categories)))})
            for position, column in enumerate(self.columns)
            if column.categories
        ]

    @cached_property
    def _reader(self) -> "PatientReader":
        """It accepts the columns that training left out unasked, which pass for features."""
        study = self.study
        asked = {fold(name) for name in (study.id or "", *study.ending_columns, *study.drop)}
        left_out = [name for name in self.other_columns if fold(name) not in asked]
        return PatientReader(self.columns, [] if study.features else left_out)


class PatientReader:
    """Reads patients given as mappings of feature name to value, as JSON and Python have them."""

    def __init__(self, columns: Sequence[Column], ignored: Iterable[str] = ()) -> None:
        """Fields that are ``ignored`` are accepted, and not read."""
        self._columns, self._ignored = columns, set(map(fold, ignored))
        self._positions = {column.name: position for position, column in enumerate(columns)}
        self._folded = {fold(name): position for name, position in self._positions.items()}
        self._plain = {
            column.name: (position, *limits)
            for position, column in enumerate(columns)
            if (limits := column.plain_range)
        }
        self._categories = {
            (column.name, text): (position, column.category(text))
            for position, column in enumerate(columns)
            for text in column.categories
        }

    def read(self, patients: Sequence[Fields]) -> Floats:
        """Return values (n, d), or raise ``PatientError`` naming each patient and field."""
        rows = []
        problems: list[Problem] = []
        blank, plain, categories = [math.nan] * len(self._columns), self._plain, self._categories
        for patient, fields in enumerate(patients):
            row = blank.copy()
            for name, value in fields.items():
                kind = type(value)  # most values stand for themselves, at a fraction of the cost
                if kind is float or kind is int:
                    place, low, high = plain.get(name, _NO_RANGE)
                    if low <= value <= high:
                        row[place] = value
                        continue
                elif kind is str and (known := categories.get((name, value))):
                    row[known[0]] = known[1]
                    continue
                try:
                    position = self._positions.get(name)
                    if position is None and self._ignored and fold(str(name)) in self._ignored:
                        continue
                    if position is None:
                        position = self._respelt(str(name), fields)
                    if value is not None:
                        row[position] = _read_value(self._columns[position], value)
                except ValueError as error:
                    problems.append(Problem(patient, shortened(str(name)), str(error)))
                    if len(problems) == MOST_PROBLEMS:
                        raise PatientError(problems) from None
            rows.append(row)
        if problems:
            raise PatientError(problems)
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self._columns))

    def _respelt(self, name: str, fields: Fields) -> int:
        folded = fold(name)
        if folded not in self._folded:
            raise ValueError("the model has no such feature")
        # Compared without the cost of folding: this runs for every field of every such patient.
        exact = self._columns[self._folded[folded]].name
        plain = name.strip().lower()
        if exact in fields or sum(str(other).strip().lower() == plain for other in fields) > 1:
            raise ValueError("this feature is given twice")
        return self._folded[folded]


def _histories(
    current: Floats, visits: Sequence[Sequence[Any] | None], joined: Earlier
) -> Histories:
    """Share out the visits, which stand patient after patient."""
    years, values = joined
    edges = list(accumulate((len(given or ()) for given in visits), initial=0))
    runs = [slice(*pair) for pair in pairwise(edges)]
    if all(_in_order(years[run].tolist()) for run in runs):  # as most are, at a tenth of the cost
        places = np.array(edges, dtype=np.intp)
        known = np.array([math.nan if given is None else 0.0 for given in visits])
        return Histories(-years, values, places[:-1], places[1:], known, current)
    earlier = [
        None if given is None else Earlier(years[run], values[run])
        for given, run in zip(visits, runs, strict=True)
    ]
    return Histories.of_patients(current, earlier)


def _in_order(years_before: list[float]) -> bool:
    """Whether there is nothing to sort, merge or leave out."""
    falling = all(older > newer for older, newer in pairwise([*years_before, 0]))
    return falling and len(years_before) <= MOST_VISITS


def _value_or_gap(column: Column, value: Any) -> float:
    try:
        return _read_value(column, value)
    except ValueError:
        return math.nan


def _read_value(column: Column, value: Any) -> float:
    if column.type == "categorical":
        return _read_category(column, value)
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
    if not (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
        raise ValueError("expected a category, or null if it is missing")
    return column.category(as_text(value))
