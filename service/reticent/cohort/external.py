"""Another site's labelled patients, read against the features and classes of a model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reticent.arrays import Bools
from reticent.cohort.cohort import Cohort, read_subgroups
from reticent.cohort.outcome.labelling import Labelled, label_rows
from reticent.cohort.patients import TableReader
from reticent.errors import DataError, StudyError, listed, quoted
from reticent.messages import notice
from reticent.schemas.features import Column
from reticent.study.schema import Study, make_study
from reticent.tables import read_table
from reticent.text import fold, fold_value


def site_study(trained: Study, path: Path, flags: Mapping[str, Any]) -> Study:
    """A model's study, for another table. With a target, that table is labelled already."""
    own: dict[str, Any] = {"data": path, "sheet": None, "decimal": None, "drop": (), "fhir": None}
    if "target" in flags:
        own |= {"visits": None, "include": {}}
    kept = {name: value for name, value in flags.items() if name != "positive"}
    kept["missing"] = (*trained.missing, *flags.get("missing", ()))
    return make_study(dict(trained) | own | kept)


def read_external(
    path: Path,
    study: Study,
    columns: Sequence[Column],
    classes: tuple[str, str],
    *,
    unused: Collection[str] = (),
    positive: str | None = None,
    remedy: str = "Give them the same names.",
    insist: Collection[str] = (),
) -> Cohort:
    """Label the rows as ``study`` does. ``positive`` is this table's own name for that class.

    The study's id and subgroup columns may be absent, unless they are among those to ``insist`` on.
    ``remedy`` tells the user what to do about classes with other names.
    """
    table = read_table(path, [*(c.name for c in columns), *study.named_columns], study.sheet)
    table.require(insist)
    notices = []
    if study.id and not study.visits and table.find(study.id) is None:
        notices.append(notice.no_id_column(study.id))
        study = study.model_copy(update={"id": None})
    study = study.model_copy(update={"subgroups": tuple(filter(table.find, study.subgroups))})
    rows = label_rows(table, study)
    if fold(outcome := rows.outcome_columns[0]) in {fold(column.name) for column in columns}:
        raise StudyError(f"Column {quoted(outcome)} is a feature of the model, not an outcome.")
    columns = [_with_codes(column, study.missing) for column in columns]
    values = TableReader(columns, unused=unused).read_whole(rows.table, study.decimal).values
    labels = _labels(rows, classes, positive, remedy)
    if positive and fold_value(positive) == fold_value(classes[0]):
        notices.append(notice.classes_swapped(positive, classes[1]))
    return Cohort(
        columns=tuple(columns),
        classes=classes,
        values=values[rows.known],
        labels=labels,
        patients=rows.patients[rows.known],
        notices=(*notices, *rows.notices),
        flow=rows.flow,
        subgroups=read_subgroups(rows, study, columns, values),
    )


def _with_codes(column: Column, missing: Sequence[str]) -> Column:
    # Not model_copy, which would keep the column's cached sets of codes.
    codes = tuple(dict.fromkeys([*column.missing, *missing]))
    return Column.model_validate(column.model_dump() | {"missing": codes})


def _labels(rows: Labelled, classes: tuple[str, str], positive: str | None, remedy: str) -> Bools:
    found = {text: fold_value(text) for text in dict.fromkeys(rows.outcomes)}
    keys, wanted = set(found.values()), fold_value(positive or classes[1])
    column = f"Column {quoted(rows.outcome_columns[0])} of {rows.table.source}"
    if len(keys) > 2:
        counts = Counter(found[text] for text in rows.outcomes)
        rarest = min(counts, key=counts.__getitem__)
        row = next(row for row, text in enumerate(rows.outcomes) if found[text] == rarest)
        raise DataError(
            f"{column} must have two classes, but has {len(keys)} different values. The rarest is "
            f"in row {rows.table.row_numbers[row]}. If it means unknown, give it with --missing."
        )
    if not (wanted in keys if positive else keys <= set(map(fold_value, classes))):
        raise DataError(
            f"{column} has the classes {listed(found)}, and the model has {listed(classes)}. "
            f"{remedy}"
        )
    return np.array([found[text] == wanted for text in rows.outcomes])
