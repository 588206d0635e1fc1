"""From a table and a study to a cohort."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reticent.arrays import Bools, Floats, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.horizons import require_follow_up
from reticent.cohort.inference import infer_column
from reticent.cohort.keys import keys_of_ids, keys_of_rows
from reticent.cohort.outcome.classes import LEAST_PATIENTS_PER_CLASS, read_outcome
from reticent.cohort.outcome.labelling import Labelled, label_rows
from reticent.cohort.subgroups import Subgroups, split, usual_subgroups
from reticent.cohort.values import training_values
from reticent.errors import DataError, StudyError, quoted
from reticent.messages import notice
from reticent.schemas.features import Column, Feature
from reticent.study.fhir_checks import check_mapping
from reticent.study.schema import Study
from reticent.tables import Table, read_table
from reticent.text import fold


def read_cohort(study: Study) -> Cohort:
    """Read the table that a study names."""
    if study.data is None:
        raise StudyError('The study names no table. Add data = "cohort.csv", or pass --data.')
    return cohort_from_table(read_table(study.data, study.named_columns, study.sheet), study)


def cohort_from_table(table: Table, study: Study) -> Cohort:
    table.require(study.named_columns)
    rows = label_rows(table, study)
    table = rows.table
    if rows.classes is None:
        classes, labels, notices = read_outcome(
            rows.outcome_columns[0], rows.outcomes, rows.patients, study.positive
        )
    else:
        classes, notices = rows.classes, []
        labels = np.equal(rows.outcomes, classes[1])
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
    cohort = replace(
        labelled_cohort(rows, study, columns, classes, values, labels),
        other_columns=tuple(name for name in table.columns if fold(name) not in used),
        notices=tuple(notices),
        keys=(keys_of_ids(table.texts(study.id)) if study.id else keys_of_rows(values))[rows.known],
    )
    for view in cohort.by_horizon:
        require_follow_up(view, LEAST_PATIENTS_PER_CLASS)
    return cohort


def labelled_cohort(
    rows: Labelled,
    study: Study,
    columns: Sequence[Column],
    classes: tuple[str, str],
    values: Floats,
    labels: Bools,
) -> Cohort:
    """``values`` are those of all the rows, and ``labels`` of those that enter the cohort."""
    cohort = Cohort(
        tuple(columns),
        classes,
        values[rows.known],
        labels,
        rows.patients[rows.known],
        flow=rows.flow,
        subgroups=read_subgroups(rows, study, columns, values),
        follow_up=take(rows.follow_up, rows.known),
        horizons=study.horizons if rows.follow_up else (),
    )
    if rows.follow_up is None or not study.drops_censored:
        return cohort
    whole = replace(rows.follow_up, free=None)
    labels = whole.labels(cohort.horizons[0])
    everyone = {"values": values, "labels": labels, "patients": rows.patients, "subgroups": {}}
    return replace(cohort, unabridged=replace(cohort, follow_up=whole, **everyone))  # type: ignore[arg-type]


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
