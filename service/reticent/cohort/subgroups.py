"""Groups of patients to report results for."""

from collections.abc import Iterable, Sequence

import numpy as np

from reticent.arrays import Bools, Floats
from reticent.cohort.columns.names import words
from reticent.schemas.features import Column
from reticent.schemas.groups import MISSING, Grouping
from reticent.text import as_text, fold

Subgroups = dict[str, dict[str, Bools]]
"""By column, then by group: the rows in it."""

_FEW_VALUES = 5
_MOST_OTHERS = 4
_FEW_ROWS = 0.02

_AGE = {"age", "alter", "edad", "idade", "âge", "ageyears", "ageyrs"}
_SEX = {"sex", "gender", "male", "female", "ptgender", "geschlecht", "sexe", "sexo"}
_FILLERS = {
    *("patient", "pt", "is", "at", "in", "of", "y", "yr", "yrs", "year", "years", "birth"),
    *("visit", "baseline", "bl", "entry", "current", "admission", "diagnosis", "assessment"),
    *("group", "band", "category", "cat", "m", "f"),
}


def grouping_of(column: Column, values: Floats, earlier: Sequence[Grouping] = ()) -> Grouping:
    """Group by category, by value where there are few, or else in thirds.

    Bands that an ``earlier`` grouping of the column had stay as they were.
    """
    known = values[~np.isnan(values)]
    distinct = np.unique(known).tolist()
    if column.type == "categorical":
        names = (as_text(column.spelt(value)) for value in distinct)
        return Grouping(column.name, (*names, MISSING), tuple(distinct))
    for each in earlier:
        if each.edges and fold(each.column) == fold(column.name):
            return Grouping(column.name, each.names, edges=each.edges)
    if len(distinct) <= _FEW_VALUES:
        return Grouping(column.name, (*map(as_text, distinct), MISSING), tuple(distinct))
    edges = tuple(sorted({_cut(known, share) for share in (1 / 3, 2 / 3)}))
    low, high = as_text(edges[0]), as_text(edges[-1])
    middle = [f"over {low}, up to {high}"] if len(edges) > 1 else []
    return Grouping(column.name, (f"up to {low}", *middle, f"over {high}", MISSING), edges=edges)


def _cut(values: Floats, share: float) -> float:
    """A quantile, rounded as far as it can be without moving more than a few rows across it."""
    exact = float(np.quantile(values, share, method="lower"))
    roundings = (float(f"{exact:.{digits}g}") for digits in range(3, 18))
    return next(c for c in roundings if ((values <= c) != (values <= exact)).mean() <= _FEW_ROWS)


def split(grouping: Grouping, values: Floats) -> dict[str, Bools]:
    """The groups that have any of these values (n,)."""
    members = zip(grouping.names, grouping.members(values).T, strict=True)
    return {name: rows for name, rows in members if rows.any()}


def split_by(groupings: Iterable[Grouping], columns: Sequence[Column], values: Floats) -> Subgroups:
    """Group patients (n, d) by some of their features."""
    names = [column.name for column in columns]
    return {each.column: split(each, values[:, names.index(each.column)]) for each in groupings}


def age_and_sex(names: Sequence[str]) -> list[str]:
    """The column that most plainly holds each. "Age at onset" is not the patient's age."""
    found = []
    for meanings in (_AGE, _SEX):
        parts = {name: words(name).split() for name in names}
        rests = {name: set(each) - _FILLERS for name, each in parts.items()}
        if fitting := [name for name, rest in rests.items() if rest and rest <= meanings]:
            found.append(min(fitting, key=lambda name: len(parts[name])))
    return found


def _has_few_values(values: Floats) -> bool:
    """The first rows mostly settle it."""
    counts = (len(np.unique(part[~np.isnan(part)])) for part in (values[:1000], values))
    return next(counts) <= _FEW_VALUES and 1 < next(counts) <= _FEW_VALUES


def with_few_values(columns: Sequence[Column], values: Floats) -> list[str]:
    """The first features that could stand in where there is neither age nor sex."""
    few = (c.name for c, cells in zip(columns, values.T, strict=True) if _has_few_values(cells))
    return list(few)[:_MOST_OTHERS]
