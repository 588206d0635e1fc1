"""Columns of dates or durations, as years."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.values import training_values
from reticent.errors import DataError
from reticent.schemas.features import Column
from reticent.study.durations import PER_YEAR, TimeUnit
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.dates import IN_VISITS, Hints, read_dates

_LIFETIME = 120


def read_years(
    table: Table,
    names: Sequence[str],
    study: Study,
    unit: TimeUnit,
    date_format: str | None,
    hints: Hints = IN_VISITS,
) -> Floats:
    """Return (columns, n) on one clock, with NaN for a missing time."""
    columns = [Column(name=name, type="numeric", missing=study.missing) for name in names]
    if unit != "dates":
        return training_values(table, columns, study.decimal)[0].T / PER_YEAR[unit]
    known = {
        c.name: {t for t in set(table.texts(c.name)) if not c.means_missing(t)} for c in columns
    }
    years = read_dates(table, known, date_format, hints)
    return np.array([[years.get(text, np.nan) for text in table.texts(name)] for name in names])


def refuse_lifetimes(table: Table, name: str, years: Floats, unit: str, remedy: str) -> None:
    """Follow-up that nobody lives to see is in another unit, or is a code."""
    if len(rows := np.flatnonzero(years > _LIFETIME)):
        raise DataError(
            f"{table.place(rows[0], name)}: read as {unit}, this follow-up lasts over {_LIFETIME} "
            f"years, as in {len(rows):,} of {len(years):,} rows. {remedy}"
        )
