"""A cohort: past patients with known outcomes, read as a study describes them."""

from dataclasses import dataclass, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints
from reticent.cohort.features import ALWAYS_MISSING, Column, Feature
from reticent.cohort.inference import infer_column
from reticent.cohort.notices import Notice
from reticent.cohort.outcome import read_outcome
from reticent.cohort.study import Study
from reticent.cohort.tables import NO_TARGET, Table, read_table
from reticent.cohort.text import fold
from reticent.cohort.values import values_from_table
from reticent.errors import DataError, StudyError, quoted


@dataclass(frozen=True)
class Cohort:
    columns: tuple[Column, ...]
    classes: tuple[str, str]
    """The cohort's own labels: the negative, then the positive."""
    values: Floats
    """(n, d) Numbers and category positions; NaN is missing."""
    labels: Bools
    patients: Ints
    """(n,) Rows of one patient share a number."""
    other_columns: tuple[str, ...] = ()
    """The table's columns that are no feature, which a table of new patients may also have."""
    notices: tuple[Notice, ...] = ()

    def take(self, rows: Ints | Bools) -> "Cohort":
        return replace(
            self, values=self.values[rows], labels=self.labels[rows], patients=self.patients[rows]
        )


def read_cohort(study: Study) -> Cohort:
    """Read the table that a study names."""
    if study.data is None:
        raise StudyError('The study names no table. Add data = "cohort.csv", or pass --data.')
    named = [study.target, study.id, *study.features, *study.drop, *study.categorical]
    return cohort_from_table(read_table(study.data, [n for n in named if n], study.sheet), study)


def cohort_from_table(table: Table, study: Study) -> Cohort:
    target = study.target or table.outcome
    if target is None:
        raise StudyError(NO_TARGET)
    roles = [target, *filter(None, [study.id]), *study.drop]
    table.require([*roles, *study.features, *study.categorical])
    table, notices = _rows_with_outcome(table, target, study)
    patients = patient_numbers(table, study.id)
    classes, labels, found = read_outcome(target, table.texts(target), patients, study.positive)
    notices += found + unnamed_notices(table)
    columns = []
    for name, feature in _features(table, study, roles).items():
        column, found = infer_column(table, name, feature, chosen=bool(study.features))
        notices += found
        if column is not None:
            columns.append(column)
    if not columns:
        raise DataError(f"{table.source} has no column that can serve as a feature.")
    used = {fold(column.name) for column in columns}
    try:
        values = values_from_table(table, columns, study.decimal)
    except DataError as error:
        raise DataError(
            f"{error}\nCorrect the cell. If it is right, declare a code for missing values with "
            "--missing, a column of categories with --categorical, or leave it out with --drop."
        ) from None
    others = tuple(name for name in table.columns if fold(name) not in used)
    return Cohort(tuple(columns), classes, values, labels, patients, others, tuple(notices))


def patient_numbers(table: Table, id_column: str | None) -> Ints:
    """Number the patients in order of appearance. Without ids, each row is a patient."""
    if id_column is None:
        return np.arange(len(table))
    ids = [fold(text) for text in table.texts(id_column)]
    if "" in ids:
        raise DataError(
            f"{table.place(ids.index(''), id_column)}: the id is empty, so this row cannot be "
            "kept together with its patient's other rows."
        )
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in ids], dtype=np.intp)


def unnamed_notices(table: Table) -> list[Notice]:
    return [
        Notice("unnamed_column", f"Column {position} has no name. It is left out.")
        for position in table.unnamed
    ]


def _rows_with_outcome(table: Table, target: str, study: Study) -> tuple[Table, list[Notice]]:
    probe = Column(name=target, type="categorical", missing=study.missing)
    texts = table.texts(target)
    unknown = {text for text in set(texts) if probe.means_missing(text)}
    if len({fold(text) for text in set(texts) - unknown}) < 2:
        # A code such as 0 or -1 may mean missing in the features and still be one of the classes.
        unknown = {text for text in unknown if fold(text) in ALWAYS_MISSING}
    if not unknown:
        return table, []
    kept = [row for row, text in enumerate(texts) if text not in unknown]
    if not kept:
        raise DataError(f"{table.source}: column {quoted(target)} has no values.")
    first = next(n for n, text in zip(table.row_numbers, texts, strict=True) if text in unknown)
    message = (
        f"Left out for having no outcome in column {quoted(target)}: {len(texts) - len(kept)} of "
        f"{len(texts)} rows, the first being row {first}."
    )
    return table.take(kept), [Notice("no_outcome", message)]


def _features(table: Table, study: Study, roles: list[str]) -> dict[str, Feature]:
    """The features that the study lists, or else every column without another role."""
    taken = set(map(fold, roles))
    categorical = set(map(fold, study.categorical))
    features = study.features or {n: Feature() for n in table.columns if fold(n) not in taken}
    completed = {}
    for name, feature in features.items():
        if fold(name) in taken:
            raise StudyError(f"Column {quoted(name)} is the outcome, so it cannot be a feature.")
        changes: dict[str, object] = {"missing": (*study.missing, *feature.missing)}
        if fold(name) in categorical:
            changes["type"] = "categorical"
        completed[name] = feature.model_copy(update=changes)
    return completed
