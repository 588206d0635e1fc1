"""A table of outcomes: reading its rows as reports, previewing them, and storing them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import get_args

from reticent.errors import Fault, PatientError, Problem, TableError
from reticent.records import Caller, Permission
from reticent.records.audit.cases import Whose, read_predictions, steps
from reticent.records.audit.changes import (
    attach_as_seen,
    digest_of,
    preview,
    show_changes,
    subjects_of,
)
from reticent.records.audit.meanings import Meanings
from reticent.records.audit.outcomes import attach_checked, count_covered
from reticent.records.audit.precedence import Case
from reticent.records.audit.reports import REMOVE, Report, checked, predicted
from reticent.records.audit.withdrawals import read_withdrawals
from reticent.records.db.ids import as_id
from reticent.records.db.store import Store
from reticent.schemas.features import ALWAYS_MISSING
from reticent.schemas.notices import Notice
from reticent.schemas.outcome_changes import OutcomePreview
from reticent.schemas.records import ImportedOutcomes, OutcomeTableOptions
from reticent.schemas.requests import Status
from reticent.tables import Table
from reticent.tables.dates import Hints, read_days
from reticent.text import fold
from reticent.wording.notices import records as record_notices

DATE_COLUMN = "outcome_date"

_NOTHING_IMPORTED = "Nothing was imported."
_OTHER_PATIENT = (
    "this row's prediction was not made for this patient. If only some of the columns were sorted "
    "or pasted, start again from a new list"
)
_LONGEST_ID = 256
_HINTS = Hints(
    order="Write the dates as 2020-01-31, or give --date-format, such as %d/%m/%Y or %m/%d/%Y.",
    numbers="If these are a spreadsheet's day numbers, format the column as dates.",
    form="For another form, give --date-format.",
)


@dataclass(frozen=True)
class _Rows:
    reports: list[Report]
    numbers: list[int]
    """Of each report's row, as the user's editor shows it."""
    blank: list[tuple[int, str | Whose]]
    """The rows without an outcome, and whom they are about."""


def outcome_columns(options: OutcomeTableOptions) -> list[str]:
    """Those that a table may have, by which its header is found."""
    named = (options.id, options.patient_column or "patient", options.target, options.date)
    return [name for name in named if name]


def without_other_columns(table: Table, options: OutcomeTableOptions) -> Table:
    """Keep all that an import looks at. An export has many more."""
    _require_columns(table, options)  # while a misspelt one can still be pointed out
    read = *outcome_columns(options), "model", "outcome_source", _date_column(table, options)
    names = {*map(table.find, read), *_other_dates(table)[:1]}
    return replace(table, columns={n: cells for n, cells in table.columns.items() if n in names})


def import_outcomes(
    store: Store,
    table: Table,
    options: OutcomeTableOptions,
    caller: Caller,
    meanings: Meanings = lambda _: None,
) -> ImportedOutcomes:
    """Attach all the outcomes in a table, or raise ``DataError`` and attach none."""
    rows = _read(store, table, options, caller, meanings)
    if options.confirm is None:
        statuses = attach_checked(store, rows.reports, caller.name)
    else:
        with _naming_cells(table, options, rows.numbers):
            statuses = attach_as_seen(store, rows.reports, caller.name, options.confirm)
    return ImportedOutcomes(_counts(statuses), len(rows.blank), _warnings(store, rows, caller))


def preview_outcomes(
    store: Store,
    table: Table,
    options: OutcomeTableOptions,
    caller: Caller,
    meanings: Meanings = lambda _: None,
) -> OutcomePreview:
    """Return what ``import_outcomes`` would do."""
    rows = _read(store, table, options, caller, meanings)
    with _naming_cells(table, options, rows.numbers):
        changes = preview(store, rows.reports, caller.name)
    return OutcomePreview(
        _counts([change.status for change in changes]),
        len(rows.blank),
        _warnings(store, rows, caller),
        show_changes(store, changes, rows.numbers, caller),
        digest_of(store, changes),
    )


def _read(
    store: Store, table: Table, options: OutcomeTableOptions, caller: Caller, meanings: Meanings
) -> _Rows:
    patient_column, date_column = options.patient_column or "patient", _date_column(table, options)
    by_patient = _require_columns(table, options)
    ids = [""] * len(table) if by_patient else _texts(table, options.id)
    patients, models = _texts(table, patient_column), _texts(table, "model")
    about = [
        Whose(model or options.model or "", patient) if patient and not name else name
        for name, patient, model in zip(ids, patients, models, strict=True)
    ]
    outcomes, dates = table.texts(options.target), _texts(table, date_column)
    given = {text for text in dates if fold(text) not in ALWAYS_MISSING}
    days = read_days(table, {date_column: given}, options.date_format, _HINTS)
    copied = [text not in ("", "person") for text in _texts(table, "outcome_source")]
    reports, numbers, named, blank = [], [], [], []
    for n, number in enumerate(table.row_numbers):
        # A date alone is a slip, and is refused with the rest.
        if fold(outcomes[n]) in ALWAYS_MISSING and dates[n] not in days:
            blank.append((number, about[n]))
            continue
        day = days.get(dates[n])
        reports.append(Report(about[n], outcomes[n], options.correction, day, copied[n]))
        numbers.append(number)
        named.append(patients[n])
    with _naming_cells(table, options, numbers):
        _check_subjects(reports, options.model, by_patient=by_patient)
        _check_pairs(store, reports, named, caller)
        if not table.find(date_column):
            _refuse_unread_dates(store, table, reports, caller)
        return _Rows(checked(store, reports, caller.models, meanings), numbers, blank)


def _require_columns(table: Table, options: OutcomeTableOptions) -> bool:
    """Return whether the rows name patients, and not predictions."""
    patient_column = options.patient_column or "patient"
    by_patient = options.patient_column or (
        table.find(patient_column) and not table.find(options.id)
    )
    if not (by_patient or table.find(options.id)):
        table.require([options.id, patient_column])  # either would do
    needed = (patient_column if by_patient else options.id, options.target, options.date)
    table.require([name for name in needed if name])
    return bool(by_patient)


def _texts(table: Table, column: str) -> list[str]:
    return list(table.texts(column)) if table.find(column) else [""] * len(table)


def _words(name: str) -> list[str]:
    """Split both "Outcome date" and "outcomeDate"."""
    return re.findall(r"[^\W_]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))


def _date_column(table: Table, options: OutcomeTableOptions) -> str:
    if options.date or table.find(DATE_COLUMN):
        return options.date or DATE_COLUMN
    alike = (name for name in table.columns if _words(name) == _words(DATE_COLUMN))
    return next(alike, DATE_COLUMN)


def _other_dates(table: Table) -> list[str]:
    return [
        name
        for name in table.columns
        if "date" in _words(name) and not re.search("birth|assess", fold(name))
    ]


def _refuse_unread_dates(
    store: Store, table: Table, reports: Sequence[Report], caller: Caller
) -> None:
    """Without its date, an event after the horizon would count as one within it."""
    if not (others := _other_dates(table)):
        return
    ids = [report.about for report in reports if isinstance(report.about, str)]
    cases = {r.about: Case() for r in reports if isinstance(r.about, Whose)}
    with store.reading() as connection:
        read_predictions(connection, cases)
        rows = list(predicted(connection, ids).values())
    rows += [row for case in cases.values() for row in case.predictions]
    if any(row.horizon and caller.may_use(row.model) for row in rows):
        message = (
            f"may hold the outcomes' dates. If so, call it {DATE_COLUMN}. If not, add an empty "
            "column of that name"
        )
        raise TableError(Fault(table.source, message, column=others[0]), advice=_NOTHING_IMPORTED)


def _check_subjects(reports: Sequence[Report], model: str | None, *, by_patient: bool) -> None:
    problems = []
    for place, report in enumerate(reports):
        whose = report.about
        if isinstance(whose, str):
            if by_patient:
                problems.append(Problem(place, "patient", "expected a patient's id"))
        elif not _can_be_stored(whose):
            problems.append(Problem(place, "patient", "this cannot be a patient's id"))
        elif not whose.model:
            problems.append(Problem(place, "model", "name the model. Do so here, or with --model"))
        elif model and whose.model != model:
            problems.append(Problem(place, "model", "this is not the model that was named"))
    if problems:
        raise PatientError(problems)


def _check_pairs(
    store: Store, reports: Sequence[Report], patients: Sequence[str], caller: Caller
) -> None:
    """Refuse a prediction's id beside another patient, as after sorting only some columns.

    A cell that names no known patient passes, since a spreadsheet may have made 7 of 007.
    """
    pairs = {
        place: (as_id(report.about) or "", patient)
        for place, (report, patient) in enumerate(zip(reports, patients, strict=True))
        if patient and isinstance(report.about, str)
    }
    with store.reading() as connection:
        rows = predicted(connection, [name for name, _ in pairs.values()], caller.models)
        others = {
            place: Whose(row.model, patient)
            for place, (name, patient) in pairs.items()
            if (row := rows.get(name)) and row.patient != patient
        }
        cases = {whose: Case() for whose in others.values() if _can_be_stored(whose)}
        read_predictions(connection, cases)
    known = {whose for whose, case in cases.items() if case.predictions}
    if wrong := [place for place, whose in others.items() if whose in known]:
        raise PatientError([Problem(place, "patient", _OTHER_PATIENT) for place in wrong])


def _can_be_stored(whose: Whose) -> bool:
    return len(whose.patient) <= _LONGEST_ID and "\0" not in whose.patient + whose.model


@contextmanager
def _naming_cells(
    table: Table, options: OutcomeTableOptions, numbers: Sequence[int]
) -> Iterator[None]:
    """Rows with the same problem share a fault, so that many of one kind hide no other."""
    try:
        yield
    except PatientError as error:
        columns = {"prediction_id": options.id, "outcome": options.target}
        columns |= {
            "date": _date_column(table, options),
            "patient": options.patient_column or "patient",
        }
        rows = defaultdict(list)
        for problem in error.problems:
            column = columns.get(problem.field, problem.field)
            rows[column, problem.message].append(numbers[problem.patient])
        faults = [
            Fault(table.source, message, some, column) for (column, message), some in rows.items()
        ]
        raise TableError(*faults, advice=_NOTHING_IMPORTED) from None


def _counts(statuses: Sequence[Status]) -> dict[str, int]:
    return {status: statuses.count(status) for status in get_args(Status)}


def _warnings(store: Store, rows: _Rows, caller: Caller) -> list[Notice]:
    warnings = []
    covered = zip(rows.numbers, count_covered(store, rows.reports), strict=True)
    if unmatched := [number for number, count in covered if not count]:
        warnings.append(record_notices.no_earlier_prediction(unmatched))
    if withdrawn := _of_withdrawn(store, rows):
        warnings.append(record_notices.prediction_withdrawn(withdrawn))
    reader = caller.having(Permission.RECORDS)
    if reader and (kept := _blank_with_outcomes(store, rows, reader)):
        warnings.append(record_notices.blank_keeps_outcome(kept, REMOVE))
    return warnings


def _of_withdrawn(store: Store, rows: _Rows) -> list[int]:
    """A list can be weeks old by the time that it is filled in."""
    ids = [r.about for r in rows.reports if isinstance(r.about, str) and r.outcome]
    with store.reading() as connection:
        withdrawn = {
            name
            for step in steps(ids)
            for name, history in read_withdrawals(connection, step).items()
            if any(not each.undone for each in history)
        }
    return [n for n, r in zip(rows.numbers, rows.reports, strict=True) if r.about in withdrawn]


def _blank_with_outcomes(store: Store, rows: _Rows, caller: Caller) -> list[int]:
    """Whoever empties a cell to take back a wrong outcome must learn that it stays."""
    told = {report.about for report in rows.reports}
    blank = [
        (number, Report(as_id(about) or "" if isinstance(about, str) else about, None))
        for number, about in rows.blank
        if about not in told and (isinstance(about, str) or _can_be_stored(about))
    ]
    with store.reading() as connection:
        return [
            number
            for step in steps(blank)
            for (number, _), subject in zip(
                step, subjects_of(connection, [report for _, report in step]), strict=True
            )
            if caller.may_use(subject.model) and any(each.outcome for each in subject.standing)
        ]
