"""A cohort: past patients with known outcomes, read as a study describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from reticent.arrays import Bools, Floats, Ints, take
from reticent.cohort.inference import infer_column
from reticent.cohort.keys import keys_of_ids, keys_of_rows
from reticent.cohort.outcome.classes import read_outcome
from reticent.cohort.outcome.flow import Step
from reticent.cohort.outcome.labelling import Labelled, label_rows
from reticent.cohort.subgroups import Subgroups, split, usual_subgroups
from reticent.cohort.values import training_values
from reticent.errors import DataError, StudyError, quoted
from reticent.messages import notice
from reticent.schemas.features import Column, Feature
from reticent.schemas.notices import Notice
from reticent.study.fhir_checks import check_mapping
from reticent.study.schema import Study
from reticent.tables import Table, read_table
from reticent.text import fold


@dataclass(frozen=True)
class FollowUp:
    """Every included visit with its time to the event, even if it was lost within the window."""

    values: Floats
    patients: Ints
    years: Floats
    happened: Bools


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
    flow: tuple[Step, ...] = ()
    subgroups: Subgroups = field(default_factory=dict)
    follow_up: FollowUp | None = None
    keys: Ints | None = None
    """(n,) Like ``patients``, but the same in every table that has the patient."""

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients))

    @property
    def class_rows(self) -> dict[str, int]:
        return {name: int((self.labels == label).sum()) for label, name in enumerate(self.classes)}

    @property
    def class_patients(self) -> dict[str, int]:
        """A patient with rows of both classes counts in both."""
        return {
            name: len(np.unique(self.patients[self.labels == label]))
            for label, name in enumerate(self.classes)
        }

    def take(self, rows: Ints | Bools) -> "Cohort":
        """Keep some rows. The follow-up has rows of its own, so it does not come along."""
        return replace(
            self,
            values=self.values[rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
            subgroups=take(self.subgroups, rows),
            follow_up=None,
            keys=take(self.keys, rows),
        )


def read_cohort(study: Study) -> Cohort:
    """Read the table that a study names."""
    if study.data is None:
        raise StudyError('The study names no table. Add data = "cohort.csv", or pass --data.')
    return cohort_from_table(read_table(study.data, study.named_columns, study.sheet), study)


def cohort_from_table(table: Table, study: Study) -> Cohort:
    table.require(study.named_columns)
    rows = label_rows(table, study)
    table, patients = rows.table, rows.patients[rows.known]
    try:
        classes, labels, notices = read_outcome(
            rows.outcome_columns[0], rows.outcomes, patients, rows.positive
        )
    except DataError as error:
        raise DataError(f"{rows.advice}{error}") from None
    notices = [*rows.notices, *notices, *map(notice.unnamed_column, table.unnamed)]
    columns = []
    for name, feature in _features(rows, study).items():
        column, found = infer_column(table, name, feature, chosen=bool(study.features))
        notices += found
        if column is not None:
            columns.append(column)
    if not columns:
        raise DataError(f"{table.source} has no column that can serve as a feature.")
    if study.fhir:
        check_mapping(study.fhir, columns, classes)
    try:
        values, columns = training_values(table, columns, study.decimal)
    except DataError as error:
        if study.features:
            raise DataError(
                f"{error} Correct it, or train with a study that allows it or lists it as missing."
            ) from None
        raise DataError(
            f"{error} Correct it; or declare a code for missing values with --missing, a column "
            "of categories with --categorical, or one to leave out with --drop."
        ) from None
    used = {fold(column.name) for column in columns}
    return Cohort(
        columns=tuple(columns),
        classes=classes,
        values=values[rows.known],
        labels=labels,
        patients=patients,
        other_columns=tuple(name for name in table.columns if fold(name) not in used),
        notices=tuple(notices),
        flow=rows.flow,
        subgroups=read_subgroups(rows, study, columns, values),
        follow_up=FollowUp(values, rows.patients, *rows.follow_up) if rows.follow_up else None,
        keys=(keys_of_ids(table.texts(study.id)) if study.id else keys_of_rows(values))[rows.known],
    )


def read_subgroups(
    rows: Labelled, study: Study, columns: Sequence[Column], values: Floats
) -> Subgroups:
    """Group the labelled rows by the study's columns, which need not be features."""
    if not study.subgroups:
        return usual_subgroups(columns, values[rows.known])
    features = {fold(column.name): column for column in columns}
    subgroups = {}
    for name in study.subgroups:
        column = features.get(fold(name))
        if column is None:
            column, _ = infer_column(
                rows.table, name, _completed(Feature(), name, study), chosen=True
            )
            assert column is not None
        cells = training_values(rows.table, [column], study.decimal)[0][rows.known, 0]
        subgroups[name] = split(column, cells)
    return subgroups


def _features(rows: Labelled, study: Study) -> dict[str, Feature]:
    """The features that the study lists, or else every column without another role."""
    taken = {fold(name) for name in (*rows.outcome_columns, study.id or "", *study.drop)}
    taken |= set() if study.features else {fold(study.refresh.time or "")}
    features = study.features or {n: Feature() for n in rows.table.columns if fold(n) not in taken}
    for name in features:
        if fold(name) in taken:
            raise StudyError(f"Column {quoted(name)} holds the outcome, so it cannot be a feature.")
    return {name: _completed(feature, name, study) for name, feature in features.items()}


def _completed(feature: Feature, name: str, study: Study) -> Feature:
    changes: dict[str, object] = {"missing": (*study.missing, *feature.missing)}
    if fold(name) in map(fold, study.categorical):
        changes["type"] = "categorical"
    return feature.model_copy(update=changes)
