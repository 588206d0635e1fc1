"""Another site's labelled patients, read against the features and classes of a model."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reticent.arrays import Bools, Labels
from reticent.cohort.assembly import labelled_cohort, stop_on_doubts
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.columns.names import may_flag_no_event
from reticent.cohort.history_file import history_beside
from reticent.cohort.inputs.tables import TableReader
from reticent.cohort.labelling.labelling import Labelled, label_rows
from reticent.cohort.population import has_equal_classes
from reticent.errors import DataError, StudyError, listed, quoted
from reticent.outcomes import Outcome, keeping_censored, outcome_of
from reticent.outcomes.classes import MOST_CLASSES
from reticent.schemas.features import Column
from reticent.schemas.groups import Grouping
from reticent.schemas.notices import Notice
from reticent.study.files import overridden
from reticent.study.schema import Study, make_study
from reticent.study.visits import Condition
from reticent.tables import Table, read_table
from reticent.text import as_text, fold, fold_value
from reticent.wording.notices import charts, evaluation, populations, table_notices
from reticent.wording.notices.doubts import flag

_YEAR_OR_DAY = re.compile(r"(?:19|20)\d\d(?:\.\d+|[01]\d[0-3]\d)?")
_CALENDAR = re.compile(r"year|yr|date|jahr|datum|ann[ée]e|anno|a[nñ]o\b|jaar|period|cohort|wave")
_BIRTH = re.compile(r"birth|born|dob\b|yob\b|geb|naiss|nac|nasc")


class External(NamedTuple):
    cohort: Cohort
    ids: list[str] | None
    """Of the cohort's rows, if the table has them."""
    study: Study
    """With the criteria that were applied."""


def site_study(trained: Study, path: Path | None, flags: Mapping[str, Any]) -> Study:
    """A model's study, for another table, in which every patient counts whatever training did.

    A table that names its own outcome has no visits to label. Its prevalence is its own unless one
    is stated for it, since the model's would hide the very difference that is being looked for.
    """
    changes: dict[str, Any] = {"data": path, "drop": ()}
    changes |= dict.fromkeys(("sheet", "encoding", "decimal", "fhir", "prevalence"))
    if trained.visits and flags.keys() & {"target", "follow_up"}:
        horizons = trained.horizons if "follow_up" in flags else trained.years_ahead
        changes |= {"visits": None, "include": {}, "horizon": horizons}
    elif trained.visits:
        changes["visits"] = keeping_censored(trained).visits
    elif "target" in flags:
        changes["include"] = {}
    targets = {fold(name): name for name in (trained.target, flags.get("target")) if name}
    if trained.follow_up and len(targets) > 1 and any(map(may_flag_no_event, targets.values())):
        changes["positive"] = None  # the value that is the event in one is not in the other
    if "follow_up" in flags:  # the unit and the start belong to the training table's column
        changes |= {"start": None, "time_unit": None, "date_format": None}
        changes |= {"order": (), "merge": {}}
    timed = "follow_up" in flags or trained.follow_up
    kept = {name: value for name, value in flags.items() if timed or name != "positive"}
    kept["keep"] = (*trained.keep, *flags.get("keep", ()))
    kept["missing"] = (*trained.missing, *flags.get("missing", ()))
    if "merge" in flags and not timed:
        kept["merge"] = _merged(trained.merge, make_study({"merge": flags["merge"]}).merge)
    return make_study(overridden(dict(trained) | changes, kept))


def _merged(trained: Mapping[str, str], site: Mapping[str, str]) -> dict[str, str]:
    """A site's label may join any of the training table's, and overrides what that meant there."""
    joins = {fold_value(old): new for old, new in trained.items()}
    return joins | {fold_value(old): joins.get(fold_value(new), new) for old, new in site.items()}


def label_external(
    source: Path | Table,
    study: Study,
    columns: Sequence[Column],
    classes: tuple[str, ...],
    *,
    unused: Collection[str] = (),
    positive: str | None = None,
    remedy: str = "Give them the same names.",
    insist: Collection[str] = (),
    groupings: Sequence[Grouping] = (),
) -> External:
    """Label the rows as ``study`` does. ``positive`` is this table's own name for that class.

    The id, weight and subgroup columns may be absent, unless they are among those to ``insist`` on.
    ``remedy`` tells the user what to do about classes with other names.
    """
    if len(classes) > 2 and (positive or study.follow_up):
        raise StudyError(
            f"The model has the classes {listed(classes, MOST_CLASSES)}, so "
            f"{'--positive' if positive else '--follow-up'} has no meaning for it. If this table "
            "has other names for them, give each with --merge THEIRS=CLASS."
        )
    names = [*(column.name for column in columns), *study.named_columns]
    if isinstance(source, Table):
        table = source
    else:
        table = read_table(source, names, study.sheet, study.encoding)
    table.require(insist)
    study, notices = for_later_years(study, table)
    study, lacking = _with_own_history(study, source)
    notices += lacking
    if study.id and not study.visits and table.find(study.id) is None:
        notices.append(table_notices.no_id_column(study.id))
        study = study.model_copy(update={"id": None})
    if study.sample_weight and table.find(study.sample_weight) is None:
        notices.append(populations.no_weight_column(study.sample_weight))
        study = study.model_copy(update={"sample_weight": None})
    study = study.model_copy(update={"subgroups": tuple(filter(table.find, study.subgroups))})
    rows = label_rows(table, study, training=False)
    stop_on_doubts(rows.notices)
    if fold(outcome := rows.outcome_columns[0]) in {fold(column.name) for column in columns}:
        raise StudyError(f"Column {quoted(outcome)} is a feature of the model, not an outcome.")
    columns = [_for_site(column, study) for column in columns]
    values = TableReader(columns, unused=unused).read_whole(rows.table, study.decimal).values
    labels = _labels(rows, outcome_of(study, classes), positive, remedy)
    if positive and fold_value(positive) == fold_value(classes[0]):
        notices.append(table_notices.classes_swapped(positive, classes[1]))
    cohort = labelled_cohort(rows, study, columns, classes, values, labels, groupings)
    cohort.require_follow_up()
    if has_equal_classes(cohort, study):
        notices.append(populations.equal_classes(several=len(classes) > 2))
    notices += [*rows.table.notices, *rows.notices, *cohort.censoring_notices]
    ids = list(compress(rows.table.texts(study.id), rows.known)) if study.id else None
    return External(replace(cohort, notices=tuple(notices)), ids, study)


def _with_own_history(study: Study, source: Path | Table) -> tuple[Study, list[Notice]]:
    """Another site's table need not come from charts, and its rows are then its history."""
    if not (study.visits and study.visits.history):
        return study, []
    if isinstance(source, Path) and history_beside(source).exists():
        return study.model_copy(update={"data": source}), []
    visits = study.visits.model_copy(update={"history": None})
    return study.model_copy(update={"visits": visits}), [charts.no_history_file()]


def _for_site(column: Column, study: Study) -> Column:
    codes = tuple(dict.fromkeys([*column.missing, *study.missing_in(column.name)]))
    bounds = column.bounds or (study.bounds if column.type == "numeric" else None)
    return column.changed(missing=codes, bounds=bounds)


def _labels(rows: Labelled, outcome: Outcome, positive: str | None, remedy: str) -> Labels:
    if rows.classes:
        return np.asarray(np.equal(rows.outcomes, rows.classes[1]))
    if len(outcome.classes) > 2:
        return _by_name(rows, outcome)
    if outcome.merged and not positive:
        return np.asarray(_by_name(rows, outcome) == 1)
    return _of_two(rows, outcome, positive, remedy)


def _by_name(rows: Labelled, outcome: Outcome) -> Labels:
    """Where a file has value labels, a class may also go by its code."""
    name = rows.outcome_columns[0]
    codes = {label: code for code, label in rows.table.labels_of(name).items()}
    found = {text: outcome.label_of(text) for text in dict.fromkeys(rows.outcomes)}
    if all(label is None for label in found.values()):
        found = {text: outcome.label_of(codes.get(text, text)) for text in found}
    if unknown := [text for text, label in found.items() if label is None]:
        row = rows.table.row_numbers[rows.outcomes.index(unknown[0])]
        raise DataError(
            f"Column {quoted(name)} of {rows.table.source} has {listed(unknown)}, first in row "
            f"{row}, and the model has {listed(outcome.classes, MOST_CLASSES)}. Count a label as "
            f"one of those with {flag('merge', f'{unknown[0]}=CLASS')}, or leave its rows out with "
            f"{flag('missing', f'{name}={unknown[0]}')}."
        )
    return np.array([found[text] for text in rows.outcomes], dtype=np.intp)


def _of_two(rows: Labelled, outcome: Outcome, positive: str | None, remedy: str) -> Bools:
    classes, joins = outcome.classes, {fold_value(old): new for old, new in outcome.merged}
    texts = dict.fromkeys(rows.outcomes)
    found = {text: fold_value(joins.get(fold_value(text), text)) for text in texts}
    keys, wanted = set(found.values()), fold_value(positive or classes[1])
    column = f"Column {quoted(rows.outcome_columns[0])} of {rows.table.source}"
    if len(keys) > 2:
        counts = Counter(found[text] for text in rows.outcomes)
        rarest = min(counts, key=counts.__getitem__)
        row = next(row for row, text in enumerate(rows.outcomes) if found[text] == rarest)
        raise DataError(
            f"{column} must have two classes, but has {len(keys)} different values. The rarest is "
            f"in row {rows.table.row_numbers[row]}. If it means unknown, give it with --missing. "
            "If it belongs to a class, say so with --merge."
        )
    if not (wanted in keys if positive else keys <= set(map(fold_value, classes))):
        raise DataError(
            f"{column} has the classes {listed(found)}, and the model has {listed(classes)}. "
            f"{remedy}"
        )
    return np.array([found[text] == wanted for text in rows.outcomes])


def for_later_years(study: Study, table: Table, where: str = "here") -> tuple[Study, list[Notice]]:
    """Lift the last year of ``[include]``, which says when the data end and not who is eligible."""
    include, notices = dict(study.include), []
    for name, condition in study.include.items():
        if not _limits_years(name, condition, study, table):
            continue
        years = _limits(condition)
        first = min(map(float, years)) if condition.values else condition.min
        if table.find(name) is None:
            first = None
        elif condition.max is None and not condition.values:
            continue
        del include[name]
        if first is not None:
            include[name] = Condition(min=first)
        notices.append(
            evaluation.later_years_included(name, as_text(first) if first else None, where)
        )
    return study.model_copy(update={"include": include}), notices


def _limits(condition: Condition) -> list[str]:
    ends = [as_text(end) for end in (condition.min, condition.max) if end is not None]
    return ends or list(map(fold_value, condition.values))


def _limits_years(name: str, condition: Condition, study: Study, table: Table) -> bool:
    """A birth weight of 2000 g is no year, and a year of birth stands for an age."""
    limits = _limits(condition)
    if not limits or not all(map(_YEAR_OR_DAY.fullmatch, limits)) or _BIRTH.search(fold(name)):
        return False
    if table.find(name) is None:
        return bool(_CALENDAR.search(fold(name)))
    cells = set(map(fold_value, ParsedColumn(table, name, study.missing_in(name)).counts))
    years = sum(bool(_YEAR_OR_DAY.fullmatch(cell.replace(",", "."))) for cell in cells)
    return years == len(cells) or (2 * years >= len(cells) and bool(_CALENDAR.search(fold(name))))
