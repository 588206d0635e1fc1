"""Reading a table as training does, but going on past each fault, so as to report them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.assembly import assemble, read_labels, screened, study_table
from reticent.cohort.checks.screening import screen
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.columns.features import Features, advice_on_cells, evident_type, read_features
from reticent.cohort.columns.spellings import usual_spellings
from reticent.cohort.labelling.labelling import Labelled, label_rows
from reticent.cohort.redcap import one_row_each
from reticent.errors import MOST_PROBLEMS, DataError, Fault, StudyError, TableError
from reticent.outcomes.classes import MOST_CLASSES
from reticent.schemas.features import Column
from reticent.schemas.inspection import ColumnSummary, Inspection, Role
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.tables import Table
from reticent.tables.numbers import plain_numbers
from reticent.text import fold
from reticent.wording.notices import table_notices

_SEVERITIES = ("error", "warning", "note")
_FEW_LEVELS = range(3, 6)


def examine(
    study: Study, read: Callable[[], Table] | None = None
) -> tuple[Inspection, Sequence[Column]]:
    """Return the inspection, and the features that could be read."""
    found: list[Notice] = []
    table, rows, features = None, None, None
    with _reported(found):
        table = read() if read else study_table(study)
    if table is None:
        return Inspection(0, (), tuple(found)), ()
    with _reported(found):
        if study.target or study.visits or table.outcome:
            rows = label_rows(table, study)
        else:
            table.require(study.named_columns)
            found.append(table_notices.no_target())
    if rows:
        table = rows.table
    else:
        with suppress(DataError):  # which labelling has reported
            table = one_row_each(table, study, (), outcome=False)
    outcome_columns = rows.outcome_columns if rows else study.outcome_columns
    with _reported(found):
        features = read_features(table, study, outcome_columns)
    if features:
        features, of_cohort = _checked(rows, features, study)
        found += [_refusal(fault, advice_on_cells(study)) for fault in features.faults]
        found += [*features.notices, *of_cohort, *_few_levels(features)]
    findings = sorted(dict.fromkeys(found), key=lambda each: _SEVERITIES.index(each.severity))
    summaries = _summaries(table, study, outcome_columns, features)
    return Inspection(len(table), summaries, tuple(findings)), features.columns if features else ()


def summarise(column: Column, values: Floats) -> ColumnSummary:
    known = values[~np.isnan(values)]
    ends = (float(known.min()), float(known.max())) if len(known) else (None, None)
    low, high = ends if column.type == "numeric" else (None, None)
    traits = column.categories, column.unit, column.description
    return ColumnSummary(
        column.name, "feature", column.type, len(values) - len(known), low, high, *traits
    )


def _checked(
    rows: Labelled | None, features: Features, study: Study
) -> tuple[Features, list[Notice]]:
    """Return the features as training would correct them, and the findings about the outcome."""
    found, outcome = list(rows.notices if rows else ()), None
    with _reported(found):
        outcome = read_labels(rows, features.table, study) if rows else None
    if rows is None or outcome is None:
        patients = rows.patients if rows else np.arange(len(features.table))
        return screen(features, study, patients, None), found
    features = screened(rows, outcome, features, study)
    found += outcome.notices
    if not features.faults:
        with _reported(found):
            cohort = assemble(rows, outcome, features, study)
            found += cohort.notices
            found += [notice for view in cohort.by_horizon for notice in view.censoring_notices]
    return features, found


def _few_levels(features: Features) -> list[Notice]:
    names = []
    for column, values in zip(features.columns, features.values.T, strict=True):
        known = values[~np.isnan(values)]
        is_whole = column.type == "numeric" and (known == np.floor(known)).all()
        if is_whole and len(np.unique(known)) in _FEW_LEVELS:
            names.append(column.name)
    return [table_notices.may_be_categories(names)] if names else []


def _summaries(
    table: Table, study: Study, outcome_columns: Sequence[str], features: Features | None
) -> tuple[ColumnSummary, ...]:
    faults = features.faults if features else ()
    roles: dict[str, Role] = {fold(fault.column or ""): "feature" for fault in faults}
    roles |= {fold(name): "outcome" for name in outcome_columns}
    times = [study.follow_up, study.clock.column, study.refresh.time]
    roles |= {fold(name): "time" for name in times if name}
    roles[fold(study.id or "")] = "id"
    roles[fold(study.sample_weight or "")] = "weight"
    read = zip(features.columns, features.values.T, strict=True) if features else ()
    summaries = {fold(column.name): summarise(column, values) for column, values in read}
    return tuple(
        summaries.get(fold(name)) or _other(table, name, roles.get(fold(name), "ignored"), study)
        for name in table.columns
    )


def _other(table: Table, name: str, role: Role, study: Study) -> ColumnSummary:
    """A column that is not read as a feature, as far as its cells show."""
    if name in table.repeated:
        return ColumnSummary(name, role, "text", int((~table.columns[name].is_filled).sum()))
    parsed = ParsedColumn(table, name, () if role == "id" else study.missing_in(name))
    counts, gaps = parsed.counts, parsed.gaps
    kind = evident_type(counts) if counts else "text"
    if kind == "categorical" or (role == "outcome" and 0 < len(counts) <= MOST_CLASSES):
        categories = tuple(sorted(usual_spellings(counts).values()))
        return ColumnSummary(name, role, "categorical", gaps.total(), categories=categories)
    numbers = np.empty(0)
    if kind == "numeric" and role != "id":
        numbers = plain_numbers(parsed.cells, ".")[~parsed.is_gap]
    if len(numbers) and np.isfinite(numbers).all():
        low, high = float(numbers.min()), float(numbers.max())
        return ColumnSummary(name, role, kind, gaps.total(), low, high)
    return ColumnSummary(name, role, kind, gaps.total())


@contextmanager
def _reported(findings: list[Notice]) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        findings += map(_refusal, error.faults[:MOST_PROBLEMS])
    except (DataError, StudyError) as error:
        findings.append(Notice("refused", str(error), None, "error"))


def _refusal(fault: Fault, advice: str = "") -> Notice:
    sentences = [fault.with_all_rows(), advice if fault.code == "bad_cell" else ""]
    return Notice(fault.code, " ".join(filter(None, sentences)), fault.column, "error")
