"""A table of new patients that has a row for each visit: whose each row is, and when."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.inputs.dating import clock_of
from reticent.cohort.inputs.key_columns import AS_OF
from reticent.cohort.labelling.times import TimeColumn, coded_times, read_years, refuse_lifetimes
from reticent.errors import Fault, TableError
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Cells, Table
from reticent.tables.numbers import marks_in
from reticent.text import fold
from reticent.wording.notices import table_notices


def repeated_ids(ids: Iterable[str]) -> list[Notice]:
    """Offer history for a table that was read without it. Hashes take less memory than ids."""
    named = (name for name in map(fold, ids) if name not in ALWAYS_MISSING)
    hashes = np.fromiter(map(hash, named), dtype=np.int64)
    return [table_notices.history_offered()] if len(np.unique(hashes)) < len(hashes) else []


def patients_of(table: Table, id_column: str) -> Ints:
    ids = [fold(text) for text in table.texts(id_column)]
    missing = np.array([name in ALWAYS_MISSING for name in ids], dtype=bool)
    _refuse(table, id_column, missing, "the id is missing, so the visit is in no patient's history")
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in ids], dtype=np.intp)


def dated_years(dates: Iterable[datetime | None], study: Study) -> Floats:
    clock = clock_of(study)
    return np.array([clock(moment) if moment else np.nan for moment in dates])


def numbered_years(
    table: Table, name: str, patients: Ints, study: Study, decimal: str | None
) -> Floats:
    """Read the study's own column of times, in its unit."""
    assert study.visits is not None
    times, unit = TimeColumn(table, name, study), study.visits.unit
    _refuse(table, name, times.is_gap, "the visit has no time, so it has no place in a history")
    if decimal is None and not marks_in(Cells.of(list(times.plain))):
        decimal = study.decimal
    years: Floats = read_years([times], unit, decimal, None)[0]
    if not study.keeps(times.name):
        message = (
            "this time looks like a code for missing. Leave the row out or, if the time is real, "
            f"give the visits' dates in a column {AS_OF}"
        )
        _refuse(times.table, times.name, coded_times(times.name, years, unit, patients)[0], message)
    first = np.full(len(years), np.inf)
    np.minimum.at(first, patients, years)
    remedy = f"Give the times in {unit}, or dates in a column {AS_OF}."
    refuse_lifetimes(times.table, times.name, years - first[patients], unit, remedy)
    return years


def _refuse(table: Table, column: str, rows: Bools, message: str) -> None:
    if rows.any():
        numbers = [table.row_numbers[row] for row in np.flatnonzero(rows).tolist()]
        raise TableError(Fault(table.source, message, numbers, column))
