"""Another site's labelled patients, read against the features and classes of a model."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reticent.arrays import Bools
from reticent.cohort.cohort import Cohort, read_subgroups
from reticent.cohort.features import Column
from reticent.cohort.labelling import Labelled, label_rows
from reticent.cohort.notices import Notice
from reticent.cohort.patients import model_values
from reticent.cohort.study import Study, make_study
from reticent.cohort.tables import read_table
from reticent.cohort.text import fold_value
from reticent.errors import DataError, listed, quoted


def site_study(trained: Study, path: Path, flags: Mapping[str, Any]) -> Study:
    """A model's study, for another table. With a target, that table is labelled already."""
    own: dict[str, Any] = {"data": path, "sheet": None, "decimal": None, "drop": ()}
    if "target" in flags:
        own |= {"visits": None, "include": {}}
    kept = {name: value for name, value in flags.items() if name != "positive"}
    return make_study(dict(trained) | own | kept)


def read_external(
    path: Path,
    study: Study,
    columns: Sequence[Column],
    classes: tuple[str, str],
    *,
    unused: Collection[str] = (),
    positive: str | None = None,
    insist: Collection[str] = (),
) -> Cohort:
    """Label the rows as ``study`` does. ``positive`` is this table's own name for that class.

    The study's id and subgroup columns may be absent, unless they are among those to ``insist`` on.
    """
    table = read_table(path, [*(c.name for c in columns), *study.named_columns], study.sheet)
    table.require(insist)
    notices = []
    if study.id and not study.visits and table.find(study.id) is None:
        message = f"There is no column {quoted(study.id)}, so each row counts as a patient."
        notices.append(Notice("no_id", message))
        study = study.model_copy(update={"id": None})
    study = study.model_copy(update={"subgroups": tuple(filter(table.find, study.subgroups))})
    rows = label_rows(table, study)
    values = model_values(rows.table, columns, unused, study.decimal)
    return Cohort(
        columns=tuple(columns),
        classes=classes,
        values=values[rows.known],
        labels=_labels(rows, classes, positive),
        patients=rows.patients[rows.known],
        notices=(*notices, *rows.notices),
        flow=rows.flow,
        subgroups=read_subgroups(rows, study, columns, values),
    )


def _labels(rows: Labelled, classes: tuple[str, str], positive: str | None) -> Bools:
    found = {text: fold_value(text) for text in dict.fromkeys(rows.outcomes)}
    keys, wanted = set(found.values()), fold_value(positive or classes[1])
    column = f"Column {quoted(rows.outcome_columns[0])} of {rows.table.source}"
    if len(keys) > 2:
        raise DataError(f"{column} must have two classes, but has {len(keys)} different values.")
    if not (wanted in keys if positive else keys <= set(map(fold_value, classes))):
        raise DataError(
            f"{column} has the classes {listed(found)}, and the model has {listed(classes)}. "
            f"Say with --positive which of the table's stands for {quoted(classes[1])}."
        )
    return np.array([found[text] == wanted for text in rows.outcomes])
