"""From a table and a study to a cohort."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from reticent import arrays
from reticent.arrays import Floats, take
from reticent.cohort.checks.leaks import Known, with_copies_joined
from reticent.cohort.checks.screening import screen
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import training_values, values_and_faults
from reticent.cohort.columns.features import (
    Features,
    advice_on_cells,
    completed,
    infer_column,
    read_features,
)
from reticent.cohort.history_file import read_history
from reticent.cohort.inputs.histories import Histories
from reticent.cohort.keys import count_patients, keys_of_ids, keys_of_rows
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.cohort.labelling.labelling import EveryVisit, Labelled, label_rows, read_weights
from reticent.cohort.labelling.outcome_column import Labels, read_outcome
from reticent.cohort.population import has_equal_classes, sampling_weights
from reticent.cohort.subgroups import Subgroups, age_and_sex, grouping_of, split, with_few_values
from reticent.errors import DoubtError, ReticentError, StudyError, TableError
from reticent.outcomes import keeping_censored, outcome_of
from reticent.schemas.features import Column, Feature
from reticent.schemas.groups import Grouping
from reticent.schemas.notices import Notice
from reticent.study.fhir import check_mapping
from reticent.study.schema import Study
from reticent.tables import Table, read_table
from reticent.text import fold
from reticent.wording.notices import populations, table_notices


def read_cohort(study: Study) -> Cohort:
    """Read the table that a study names."""
    return cohort_from_table(study_table(study), study)


def study_table(study: Study) -> Table:
    if study.data is None:
        raise StudyError('The study names no table. Add data = "cohort.csv", or pass --data.')
    return read_table(study.data, study.named_columns, study.sheet, study.encoding)


def cohort_from_table(table: Table, study: Study) -> Cohort:
    return cohort_from_rows(label_rows(table, study), study)


def cohort_from_rows(rows: Labelled, study: Study) -> Cohort:
    """Read the features of the labelled rows, or stop with every fault and doubt."""
    outcome, features = _read(rows, study, LEAST_PATIENTS_PER_CLASS)
    stop_on_doubts([*rows.notices, *outcome.notices, *features.notices])
    return _with_keys(rows, outcome, features, study)


def cohort_despite_doubts(table: Table, study: Study, least: int) -> Cohort:
    """Its doubts become warnings. Each class must have ``least`` patients."""
    rows = label_rows(table, study)
    cohort = _with_keys(rows, *_read(rows, study, least), study)
    warned = (
        replace(n, severity="warning") if n.severity == "error" else n for n in cohort.notices
    )
    return replace(cohort, notices=tuple(warned))


def stop_on_doubts(notices: Sequence[Notice]) -> None:
    if doubts := _doubts(notices):
        raise DoubtError("\n".join(doubts))


def _doubts(notices: Sequence[Notice]) -> list[str]:
    return [notice.message for notice in notices if notice.severity == "error"]


def _read(rows: Labelled, study: Study, least: int) -> tuple[Labels, Features]:
    features = read_features(rows.table, study, rows.outcome_columns)
    found = read_labels(rows, features.table, study, least)
    features = screened(rows, found, features, study)
    if faults := features.faults:
        advice = [advice_on_cells(study)] if any(f.code == "bad_cell" for f in faults) else []
        advice += _doubts([*rows.notices, *found.notices, *features.notices])
        raise TableError(*faults, advice="\n".join(advice))
    return found, features


def screened(rows: Labelled, found: Labels, features: Features, study: Study) -> Features:
    labels = np.zeros(len(rows.known), dtype=found.labels.dtype)
    labels[rows.known] = found.labels
    labelled = rows.known
    if rows.follow_up:
        labelled = labelled & rows.follow_up.known(study.horizons[0])
    name = rows.outcome_columns[0]
    known = Known(name, found.classes, labels, labelled, rows.patients, rows.follow_up)
    return screen(features, study, rows.patients, known)


def read_labels(
    rows: Labelled, table: Table, study: Study, least: int = LEAST_PATIENTS_PER_CLASS
) -> Labels:
    if rows.classes is not None:
        return Labels(rows.classes, np.equal(rows.outcomes, rows.classes[1]), [])
    name = rows.outcome_columns[0]
    meanings = table.declared.get(table.find(name) or name, Feature()).recode
    return read_outcome(rows, study, meanings, least)


def _with_keys(rows: Labelled, found: Labels, features: Features, study: Study) -> Cohort:
    cohort = assemble(rows, found, features, study)
    keys = keys_of_ids(rows.table.texts(study.id)) if study.id else keys_of_rows(features.values)
    return replace(cohort, keys=keys[rows.known])


def assemble(rows: Labelled, found: Labels, features: Features, study: Study) -> Cohort:
    table, columns, values = rows.table, features.columns, features.values
    classes, labels = found.classes, found.labels
    notices = [*rows.notices, *found.notices, *features.notices]
    if study.fhir:
        check_mapping(study.fhir, columns, classes)
    used = {fold(column.name) for column in columns}
    ended = rows.follow_up.years if rows.follow_up else labels
    patients = with_copies_joined(np.column_stack([values, ended]), rows.patients)
    if copies := count_patients(rows.patients) - count_patients(patients):
        rows = replace(rows, patients=patients)
        notices.append(table_notices.copied_rows(copies))
    cohort = labelled_cohort(rows, study, columns, classes, values, labels)
    if has_equal_classes(cohort, study):
        notices.append(populations.equal_classes(several=len(classes) > 2))
    cohort = replace(
        cohort,
        outcome=replace(cohort.outcome, merged=found.merged),
        other_columns=tuple(name for name in table.columns if fold(name) not in used),
        notices=tuple(notices),
    )
    for view in cohort.by_horizon:
        view.require_follow_up(LEAST_PATIENTS_PER_CLASS)
    return cohort


def labelled_cohort(
    rows: Labelled,
    study: Study,
    columns: Sequence[Column],
    classes: tuple[str, ...],
    values: Floats,
    labels: arrays.Labels,
    groupings: Sequence[Grouping] = (),
) -> Cohort:
    """``values`` are those of all the rows, and ``labels`` of those that enter the cohort.

    A model's ``groupings`` keep their bands.
    """
    histories = weights = None
    if study.visits and study.visits.history:
        values, charted = read_history(rows.table, study, columns, values)
        histories = charted if rows.every_visit else None
    elif rows.every_visit:
        histories = _histories(rows.every_visit, columns, values, study)
    if study.sample_weight:
        weights = read_weights(rows.table, study.sample_weight, study.decimal)
    subgroups, groupings = _read_subgroups(rows, study, columns, values, groupings)
    cohort = Cohort(
        tuple(columns),
        outcome_of(study, classes),
        values[rows.known],
        labels,
        rows.patients[rows.known],
        flow=rows.flow,
        subgroups=subgroups,
        groupings=groupings,
        declares_groups=bool(study.subgroups),
        sampling=sampling_weights(take(weights, rows.known), labels, study),
        follow_up=take(rows.follow_up, rows.known),
        histories=take(histories, rows.known),
    )
    if rows.follow_up is None or rows.follow_up.free is None:
        return cohort
    outcome = outcome_of(keeping_censored(study), classes)
    whole = replace(rows.follow_up, free=None, weights=sampling_weights(weights, rows.known, study))
    everyone = Cohort.of(cohort.columns, outcome, values, whole, rows.patients)
    return replace(cohort, with_censored=everyone)


def _histories(
    every_visit: EveryVisit, columns: Sequence[Column], values: Floats, study: Study
) -> Histories:
    """A bad cell in a visit that is history alone is a gap: such a row stops no training."""
    table, patients, times, included = every_visit
    latest = np.full(patients.max() + 1, -np.inf)
    np.maximum.at(latest, patients[included], times[included])
    earlier = ~included & (times < latest[patients])
    measured = np.full((len(table), len(columns)), np.nan)
    measured[included] = values
    if earlier.any():
        others = table.take(np.flatnonzero(earlier).tolist())
        present = np.array([bool(table.find(column.name)) for column in columns])
        found = values_and_faults(others, list(compress(columns, present)), study.decimal)[0]
        measured[np.ix_(earlier, present)] = found
    times = np.where(included | earlier, times, np.nan)
    return Histories.of_table(patients, times, measured)[included]


def _read_subgroups(
    rows: Labelled,
    study: Study,
    columns: Sequence[Column],
    values: Floats,
    earlier: Sequence[Grouping],
) -> tuple[Subgroups, tuple[Grouping, ...]]:
    """Group the labelled rows, by columns that need not be features. Define those that are."""
    features = {fold(column.name): (column, values[:, n]) for n, column in enumerate(columns)}
    subgroups, groupings = {}, []
    for name in study.subgroups or _guessed(rows, study, columns, values):
        column, cells = features.get(fold(name)) or _other_column(rows.table, name, study)
        grouping = grouping_of(column, cells[rows.known], earlier)
        subgroups[column.name] = split(grouping, cells[rows.known])
        if fold(name) in features and grouping not in groupings:
            groupings.append(grouping)
    return subgroups, tuple(groupings)


def _guessed(rows: Labelled, study: Study, columns: Sequence[Column], values: Floats) -> list[str]:
    """Age and sex, even where the model is not given them. A guess stops no training."""
    features, future = [column.name for column in columns], set(map(fold, study.ending_columns))
    others = [name for name in rows.table.columns if fold(name) not in future]
    found = []
    for name in age_and_sex([*features, *others]):
        with suppress(ReticentError):
            if name not in features:
                _other_column(rows.table, name, study)
            found.append(name)
    return found or with_few_values(columns, values[rows.known])


def _other_column(table: Table, name: str, study: Study) -> tuple[Column, Floats]:
    column, _ = infer_column(table, name, completed(Feature(), name, study), chosen=True)
    assert column is not None
    return column, training_values(table, [column], study.decimal)[:, 0]
