"""The file beside a cohort from charts, which says what each chart held on the day of each row.

A row's values alone cannot say that: some were carried forward, and some were issued late.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from reticent.arrays import UNAVAILABLE, Floats
from reticent.cohort.columns.cells import read_cell
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.labelling.times import TimeColumn, read_years
from reticent.errors import DataError, StudyError, listed
from reticent.schemas.features import Column
from reticent.schemas.history import MOST_VISITS
from reticent.study.schema import Study
from reticent.tables import Table, read_blocks
from reticent.tables.dates import as_years
from reticent.text import fold, fold_value

Kind = Literal["result", "withdrawn", "carried", "unavailable", "visit"]
_KINDS = get_args(Kind)
_REMEDY = "Write the table and its history again with `reticent charts cohort`."


class Line(NamedTuple):
    """A patient's lines stand together, in order of ``known``. A row's ``visit`` is its last."""

    id: str
    known: str
    kind: Kind
    feature: str = ""
    date: str = ""
    """Of the result. Of a visit, it is empty if the history is unknown."""
    value: str = ""


def history_beside(table: Path) -> Path:
    return table.with_name(f"{Path(table.name.removesuffix('.gz')).stem}.history.csv")


def read_history(
    table: Table, study: Study, columns: Sequence[Column], values: Floats
) -> tuple[Floats, Histories]:
    """Return these rows' values with the unavailable ones marked, and their histories."""
    visits, path = study.visits, _path(study)
    assert visits
    assert visits.time
    assert study.id
    times = TimeColumn(table, visits.time, study)
    days = read_years([times], visits.unit, study.decimal, visits.date_format)[0].tolist()
    rows: dict[str, dict[float, list[int]]] = defaultdict(dict)
    for row, (name, day) in enumerate(zip(table.texts(study.id), days, strict=True)):
        rows[patient_key(name)].setdefault(day, []).append(row)
    replay = _Replay(columns, values)
    for name, lines in groupby(_lines(path), lambda line: line.id):
        if wanted := rows.pop(patient_key(name), None):
            try:
                replay.patient(lines, wanted)
            except ValueError:
                raise DataError(f"{path.name} has lines that cannot be read. {_REMEDY}") from None
    if not replay.found.all():
        place = table.place(int(replay.found.argmin()), visits.time)
        raise DataError(f"{place}: {path.name} has no visit of this patient on this day. {_REMEDY}")
    return replay.values, replay.histories()


def _path(study: Study) -> Path:
    """A table that takes the place of the study's brings its own file."""
    assert study.visits
    assert study.visits.history
    if study.data and history_beside(study.data).exists():
        return history_beside(study.data)
    path = (study.data.parent if study.data else Path()) / study.visits.history
    if not path.exists():
        raise StudyError(
            f"The study's history file is not at {path}. Keep it in the folder of the table, "
            "since it says which values were carried forward."
        )
    return path


def patient_key(name: str) -> str:
    """Training ignores case, and a spreadsheet that saves the table drops leading zeros."""
    folded = fold_value(name)
    return folded.lstrip("0") if folded.isdigit() else folded


def _lines(path: Path) -> Iterator[Line]:
    for block in read_blocks(path, Line._fields, encoding="utf-8")():
        if unknown := set(block.texts("kind")).difference(_KINDS):
            raise DataError(
                f"{block.place(block.texts('kind').index(min(unknown)), 'kind')}: expected one of "
                f"{listed(_KINDS)}. {_REMEDY}"
            )
        yield from map(Line._make, zip(*map(block.texts, Line._fields), strict=True))


@cache
def _years(day: str) -> float:
    return as_years(date.fromisoformat(day))


class _Replay:
    """A patient's rows share one run of visits, until a late result changes one in the run."""

    def __init__(self, columns: Sequence[Column], values: Floats) -> None:
        self._columns = columns
        positions = {fold(column.name): n for n, column in enumerate(columns)}
        self._position = cache(lambda name: positions.get(fold(name)))
        self._value = cache(self._read_value)
        self.values, self.found = values.copy(), np.zeros(len(values), dtype=bool)
        self._carried = np.zeros(values.shape, dtype=bool)
        self._starts, self._stops = np.zeros((2, len(values)), dtype=np.intp)
        self._now = np.full(len(values), np.nan)
        self._times: list[float] = []
        self._visits: list[list[float]] = []

    def histories(self) -> Histories:
        visits = np.array(self._visits).reshape(len(self._times), len(self._columns))
        current = np.where(self._carried, np.nan, self.values)
        starts = np.maximum(self._starts, self._stops - MOST_VISITS)
        return Histories(np.array(self._times), visits, starts, self._stops, self._now, current)

    def patient(self, lines: Iterator[Line], rows: dict[float, list[int]]) -> None:
        results: dict[float, list[tuple[int, float]]] = defaultdict(list)
        start, changed = len(self._times), math.inf
        for line in lines:
            feature, own = self._position(line.feature), rows.get(_years(line.known))
            if line.kind == "visit":
                if own:
                    self.found[own] = True
                if own and line.date:
                    start = self._add_visits(results, own, _years(line.date), start, changed)
                    changed = math.inf
            elif feature is None:
                continue
            elif line.kind in ("result", "withdrawn"):
                time, value = _years(line.date), self._value(feature, line.value)
                if value is not None:
                    change = list.append if line.kind == "result" else list.remove
                    change(results[time], (feature, value))
                    changed = min(changed, time)
            elif own and line.kind == "carried":
                self._carried[own, feature] = True
            elif own:
                self.values[[r for r in own if np.isnan(self.values[r, feature])], feature] = (
                    UNAVAILABLE
                )

    def _add_visits(
        self,
        results: dict[float, list[tuple[int, float]]],
        rows: list[int],
        now: float,
        start: int,
        changed: float,
    ) -> int:
        """Give the rows the visits before ``now``, and return where their run starts."""
        latest = self._times[-1] if len(self._times) > start else -math.inf
        if min(changed, now) <= latest:
            start, latest = len(self._times), -math.inf
        new = sorted(time for time, found in results.items() if latest < time < now and found)
        for time in new[-MOST_VISITS:]:
            self._times.append(time)
            self._visits.append(self._means(results[time]))
        self._starts[rows], self._stops[rows], self._now[rows] = start, len(self._times), now
        return start

    def _means(self, results: list[tuple[int, float]]) -> list[float]:
        """Summed as ``Histories`` does it, so that equal results give exactly their value."""
        means = [math.nan] * len(self._columns)
        for feature, found in groupby(sorted(results), lambda result: result[0]):
            values = [value for _, value in found]
            means[feature] = values[0] + sum(value - values[0] for value in values) / len(values)
        return means

    def _read_value(self, feature: int, text: str) -> float | None:
        """As in any table of visits, an earlier value that the feature refuses is a gap."""
        try:
            value = read_cell(self._columns[feature], text, ".", False)
        except ValueError:
            return None
        return None if math.isnan(value) else value
