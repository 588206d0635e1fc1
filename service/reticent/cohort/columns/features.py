"""A table's features: which columns they are, what they hold, and what is wrong with them."""

from collections.abc import Collection
from dataclasses import dataclass

from reticent.arrays import Floats
from reticent.cohort.columns.cells import values_and_faults
from reticent.cohort.columns.inference import infer_column
from reticent.cohort.redcap.dictionary import with_dictionary
from reticent.cohort.redcap.exports import bookkeeping_columns
from reticent.errors import Fault, StudyError, TableError, quoted
from reticent.schemas.features import Column, Feature
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.text import fold
from reticent.wording.notices import table_notices


@dataclass(frozen=True)
class Features:
    table: Table
    """With what the study's dictionary declares."""
    columns: list[Column]
    values: Floats
    """(n, d) A bad cell is a gap here, and one of the ``faults``."""
    notices: list[Notice]
    faults: list[Fault]


def read_features(table: Table, study: Study, outcome_columns: Collection[str]) -> Features:
    """Read the features that the study lists, or else every column without another role."""
    private: list[str] = []
    if study.dictionary:
        table, private = with_dictionary(table, study.dictionary, study.encoding)
    taken = {fold(name) for name in (*outcome_columns, study.id or "", *study.drop)}
    notices = [*table.notices, *map(table_notices.unnamed_column, table.unnamed)]
    if not (features := study.features):
        if study.refresh.time and not study.keeps(study.refresh.time):
            taken.add(fold(study.refresh.time))
        asked = taken | set(map(fold, (*study.categorical, *study.keep)))
        own = [n for n in (*bookkeeping_columns(table), *private) if fold(n) not in asked]
        if own:
            notices.append(table_notices.bookkeeping(own))
        features = {n: Feature() for n in table.columns if fold(n) not in taken and n not in own}
    needed = {fold(name): table.find(name) or name for name in study.custom_features}
    if clash := [name for key, name in needed.items() if key in taken]:
        raise StudyError(
            f"Column {quoted(clash[0])} is the outcome or the id, or is dropped, so it can be "
            "neither the score nor a term of the equation."
        )
    listed = set(map(fold, features))
    features = features | {name: Feature() for key, name in needed.items() if key not in listed}
    columns, faults = [], list[Fault]()
    for name, feature in features.items():
        if fold(name) in taken:
            raise StudyError(f"Column {quoted(name)} holds the outcome, so it cannot be a feature.")
        try:
            chosen = study.names_as_feature(name)
            column, found = infer_column(
                table, name, completed(feature, name, study), chosen=chosen
            )
        except TableError as error:
            faults += error.faults
            continue
        notices += found
        columns += [column] if column else []
    values, columns, bad_cells = values_and_faults(table, columns, study.decimal)
    return Features(table, columns, values, notices, faults + bad_cells)


def completed(feature: Feature, name: str, study: Study) -> Feature:
    """Add what the study says of all its features."""
    changes: dict[str, object] = {
        "missing": tuple(dict.fromkeys([*study.missing_in(name), *feature.missing])),
        "bounds": feature.bounds or study.bounds,
    }
    if fold(name) in map(fold, study.categorical):
        changes["type"] = "categorical"
    return feature.model_copy(update=changes)


def advice_on_cells(study: Study) -> str:
    if study.features:
        return "Correct it, or train with a study that allows it or lists it as missing."
    return (
        "Correct it; or declare a code for missing values with --missing, a column of categories "
        "with --categorical, or one to leave out with --drop."
    )
