"""Groups of patients to report results for."""

from collections.abc import Sequence

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.schemas.features import Column
from reticent.text import as_text, fold

Subgroups = dict[str, dict[str, Bools]]
"""By column, then by group: the rows in it."""

_FEW_VALUES = 5
_MOST_DEFAULTS = 4
_FEW_ROWS = 0.02


def split(column: Column, values: Floats) -> dict[str, Bools]:
    """Group by category, by value where there are few, or else in thirds."""
    missing = np.isnan(values)
    distinct = np.unique(values[~missing]).tolist()
    if column.type == "categorical":
        groups = {as_text(column.spelt(value)): values == value for value in distinct}
    elif len(distinct) <= _FEW_VALUES:
        groups = {as_text(value): values == value for value in distinct}
    else:
        low, high = (_cut(values[~missing], share) for share in (1 / 3, 2 / 3))
        groups = {
            f"up to {as_text(low)}": values <= low,
            f"over {as_text(low)}, up to {as_text(high)}": (low < values) & (values <= high),
            f"over {as_text(high)}": high < values,
        }
    return {name: rows for name, rows in (groups | {"(missing)": missing}).items() if rows.any()}


def _cut(values: Floats, share: float) -> float:
    """A quantile, rounded as far as it can be without moving more than a few rows across it."""
    exact = float(np.quantile(values, share, method="lower"))
    roundings = (float(f"{exact:.{digits}g}") for digits in range(3, 18))
    return next(c for c in roundings if ((values <= c) != (values <= exact)).mean() <= _FEW_ROWS)


def usual_subgroups(columns: Sequence[Column], values: Floats) -> Subgroups:
    """Without a study's choice: age, sex, then the first features that have few values."""
    found = {}
    for column, cells in zip(columns, values.T, strict=True):
        if fold(column.name) == "age" or 1 < len(np.unique(cells[~np.isnan(cells)])) <= _FEW_VALUES:
            found[column.name] = split(column, cells)
    first = ("age", "sex", "gender", "male", "female")
    names = sorted(found, key=lambda name: fold(name) not in first)[:_MOST_DEFAULTS]
    return {name: found[name] for name in names}
